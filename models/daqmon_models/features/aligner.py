"""Time alignment of a record with a template of the breaker's usual stroke.

A record is reduced to its envelope in dB, averaged over frequency, and to its onset strength, which is the rise of that
envelope. The template's onsets are its impacts. Dynamic programming gives each impact the time shift that minimises

    sum over impacts of mismatch(impact, shift) + sum over neighbours of penalty(change of shift),

so no single impact decides, and a missing or crowded one is placed by the others. `docs/methods.md` has the details.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from daqmon_models.arrays import (
    RATE_HZ,
    Floats,
    Singles,
    decibels,
    finite_array,
    padded,
    peaks,
    smoothed,
    spaced,
    vertex,
    windows,
)

HOP_SAMPLES = 8
FRAME_MS = 1e3 * HOP_SAMPLES / RATE_HZ

_TAPER = np.hanning(34)[1:-1]
_BINS = slice(1, 13)  # 0.8 to 9.6 kHz: clear of the hum, and of the edge of the NI 9234's passband
_BAND_FLOOR = 0.02  # of a band's typical power, so that the day's noise does not shape the envelope
_EMPTY_BAND = 1e-5  # of the loudest band's power
_RISE_FRAMES = 3  # to each side
_FULL_ONSET_DB = 10.0  # a larger rise counts for little more, or the first impact would outweigh the rest

_LEAST_IMPACT_ONSET, _CLEAR_ONSET = 0.27, 0.5
_LEAST_IMPACT_SPACING_MS = 2.5
# A main impact is within this much of the loudest, or of the median impact. The armature's click is weaker than both.
_BELOW_LOUDEST_DB, _BELOW_MEDIAN_DB = 12.0, 3.0
_BEFORE_MS, _AFTER_MS = 2.5, 6.0  # the part of the curves that is compared around each impact

_MOST_MISMATCH_DB = 8.0
_ENVELOPE_WEIGHT = 0.5
_MISSING_COST = 3.0  # the most that an impact's envelope costs, so that the others are not dragged to fill its place
_HIDDEN_SHARE = 0.6  # of an onset that is credited where another movement is louder
_SKIPPED_COST = 0.15  # a frame
_COVERED_PENALTY_PER_MS = 1.5
_SHIFT_WEIGHT, _PENALTY_PER_MS = 0.55, 0.25
_SHIFT_SCALE_MS, _SHIFT_SCALE_SHARE = 0.5, 0.04  # a usual change of shift: a fixed part, and a share of the interval
_MOST_SHORTENING, _MOST_LENGTHENING_MS = 0.6, 40.0  # of the interval between two impacts
_EARLIEST_MS = 80.0

_RIVAL_MS = 3.0  # another alignment is one whose start lies further away than this
_LEAST_MARGIN = 1.0
_MOST_SCATTER_MS = 2.5
_COST_SCALE = 0.6  # an alignment that costs this much more is e times less likely
_HOPELESS_COST = 12.0  # one that costs this much more than the best is not followed
_LEAST_MATCH, _SURE_MATCH = 0.4, 0.6
_FOUND_SHARE = 0.35  # of the impact's usual onset strength
_MOST_TEMPLATE_RECORDS = 30
_LEAST_SAMPLES = 64

Frames = NDArray[np.intp]

# Row n is the spectrum of a frame that is 1 at sample n, once its mean is removed and it is tapered.
_FRAME_TRANSFORM = fft.rfft((np.eye(_TAPER.size) - 1 / _TAPER.size) * _TAPER)[:, _BINS]
_COSINES, _SINES = _FRAME_TRANSFORM.real.T.copy(), _FRAME_TRANSFORM.imag.T.copy()


@dataclass(frozen=True)
class Curves:
    """The curves that the aligner compares, each with one value every `FRAME_MS`."""

    envelope_db: Floats  # above the floor
    onset: Floats  # from 0 to 1
    floor: Floats  # the power in each band below which nothing counts

    @classmethod
    def of(cls, vibration_g: Floats, highest_floor: Floats | float = np.inf) -> Self:
        """The curves of a record at 25.6 kS/s.

        The floor follows the record's own level, so a weak stroke has the usual curves. It stays under the template's,
        `highest_floor`, so that one violent impact does not hide the others.
        """
        half = _TAPER.size // 2
        frames = windows(padded(vibration_g, half, half), _TAPER.size)[:-1:HOP_SAMPLES].copy()
        power = (_COSINES @ frames.T) ** 2 + (_SINES @ frames.T) ** 2
        return cls.of_power(power, highest_floor)

    @classmethod
    def of_power(cls, power: Floats, highest_floor: Floats | float = np.inf) -> Self:
        """The curves of a spectrogram, whose shape is (bands, frames)."""
        power = smoothed(power, 1.0)
        typical = np.sqrt(power).mean(axis=1) ** 2
        floor = np.minimum(_BAND_FLOOR * typical + _EMPTY_BAND * typical.max() + 1e-100, highest_floor)
        envelope_db = decibels(1 + power / floor[:, None]).mean(axis=0)
        frames = np.arange(envelope_db.size)
        earlier_db = envelope_db.take(frames - _RISE_FRAMES, mode="clip")
        later_db = envelope_db.take(frames + _RISE_FRAMES, mode="clip")
        rise_db = np.maximum(later_db - earlier_db, 0)
        return cls(envelope_db, rise_db / np.hypot(rise_db, _FULL_ONSET_DB), floor)

    def noise_db(self, spectrum: Floats) -> float:
        """The envelope that noise alone would give. `spectrum` has its power in even steps from 0 to 12.8 kHz."""
        step = (spectrum.size - 1) // (_TAPER.size // 2)  # of its elements, from one band to the next
        density = smoothed(spectrum, step / 2)[::step][_BINS] * spectrum.size
        return float(decibels(1 + density * (_TAPER @ _TAPER) / self.floor).mean())


@dataclass(frozen=True)
class Template:
    """The usual stroke: the mean curves of aligned records, and the impacts in them."""

    curves: Curves
    impact_frames: Frames
    first_main: int  # the impact at which the stroke starts; any before it belong to the trip's release
    last_main: int  # the last impact that is loud or clear

    @cached_property
    def impact_ms(self) -> Floats:
        return np.asarray(self.impact_frames * FRAME_MS, dtype=np.float64)

    @property
    def start_ms(self) -> float:
        return float(self.impact_ms[self.first_main])

    @property
    def stroke_ms(self) -> float:
        """The time from the first main impact to the last."""
        return float(self.impact_ms[self.last_main]) - self.start_ms

    @cached_property
    def spans(self) -> list[slice]:
        """The frames that belong to each impact. No frame belongs to two."""
        frames, before, after = self.impact_frames.tolist(), _frames(_BEFORE_MS), _frames(_AFTER_MS)
        starts = [max(frames[0] - before, 0)]
        starts += [later - min(before, (later - earlier) // 2) for earlier, later in pairwise(frames)]
        limits = [*starts[1:], self.curves.onset.size]
        return [slice(start, min(at + after, limit)) for start, at, limit in zip(starts, frames, limits, strict=True)]

    @cached_property
    def penalties(self) -> list[tuple[int, Singles]]:
        """For each interval between impacts, the most frames by which it may shorten, and each change's penalty."""
        found = []
        for interval in np.diff(self.impact_frames).tolist():
            shortening = round(_MOST_SHORTENING * interval)
            changes = np.arange(-shortening, _frames(_MOST_LENGTHENING_MS) + 1)
            scale = _SHIFT_SCALE_MS / FRAME_MS + _SHIFT_SCALE_SHARE * interval
            penalty = _SHIFT_WEIGHT * np.log1p((changes / scale) ** 2) + _PENALTY_PER_MS * FRAME_MS * np.abs(changes)
            found.append((shortening, penalty.astype(np.float32)))
        return found

    @classmethod
    def fit(cls, records_g: Sequence[Floats]) -> Self:
        """The template of (records, samples) at 25.6 kS/s. It has the timing of the most typical record."""
        records = list(map(_record, spaced(records_g, _MOST_TEMPLATE_RECORDS)))
        if not records:
            raise ValueError("a template needs at least one record")
        length = min(map(len, records))
        members = [Curves.of(record[:length]) for record in records]
        envelopes_db = np.array([member.envelope_db for member in members])
        distances_db = np.abs(envelopes_db - np.median(envelopes_db, axis=0)).sum(axis=1)
        template = cls.of_curves(members[int(distances_db.argmin())])
        for _ in range(2):
            moved = [template.warp(member, align_curves(member, template)) for member in members]
            template = cls.of_curves(
                Curves(
                    envelope_db=np.mean([member.envelope_db for member in moved], axis=0),
                    onset=np.mean([member.onset for member in moved], axis=0),
                    floor=np.median([member.floor for member in moved], axis=0),
                )
            )
        return template

    @classmethod
    def of_curves(cls, curves: Curves) -> Self:
        """The template whose impacts are the clear peaks of these curves' onset strength."""
        reach = _frames(_LEAST_IMPACT_SPACING_MS)
        frames = peaks(curves.onset, min(_LEAST_IMPACT_ONSET, curves.onset.max()), reach)
        if not frames.size:
            frames = np.zeros(1, dtype=np.intp)
        levels_db = np.array([curves.envelope_db[frame : frame + reach].max() for frame in frames])
        least_db = min(levels_db.max() - _BELOW_LOUDEST_DB, np.median(levels_db) - _BELOW_MEDIAN_DB)
        main = np.flatnonzero(levels_db >= least_db)
        clear = np.flatnonzero(curves.onset[frames] >= _CLEAR_ONSET)
        return cls(curves, frames, int(main[0]), int(max(main[-1], clear.max(initial=0))))

    def record_ms(self, template_ms: Floats, shift_ms: Floats) -> Floats:
        """The record's times for these template times. Each impact carries its own ringing with it."""
        impact = np.searchsorted(self.impact_ms - _BEFORE_MS / 2, template_ms, "right") - 1
        return np.asarray(template_ms + shift_ms[np.maximum(impact, 0)])

    def template_ms(self, record_ms: Floats, shift_ms: Floats) -> Floats:
        """The template's times for these record times. Ringing that lasts longer than usual stays at its last value."""
        borders_ms = self.impact_ms - _BEFORE_MS / 2
        impact = np.maximum(np.searchsorted(borders_ms + shift_ms, record_ms, "right") - 1, 0)
        return np.asarray(np.minimum(record_ms - shift_ms[impact], np.append(borders_ms[1:], np.inf)[impact]))

    def warp(self, curves: Curves, alignment: "Alignment") -> Curves:
        """A record's curves, moved to the template's times."""
        at = self.record_ms(FRAME_MS * np.arange(self.curves.onset.size, dtype=np.float64), alignment.shift_ms)
        own = FRAME_MS * np.arange(curves.onset.size)
        return Curves(np.interp(at, own, curves.envelope_db), np.interp(at, own, curves.onset), curves.floor)


@dataclass(frozen=True)
class Alignment:
    """How a record's timing differs from a template's. A positive shift is late."""

    shift_ms: Floats  # of each of the template's impacts
    shift_sd_ms: Floats  # large where another shift would fit nearly as well
    found: NDArray[np.bool_]  # False where the record has no onset, and the other impacts gave the shift
    delay_ms: float  # the shift of the stroke's start
    duration_ms: float  # the change in the time from the first main impact to the last
    scatter_ms: float  # the rms of the main impacts' shifts about a straight line; large for another kind of stroke
    match: float  # the correlation of the aligned onset strengths; 1 is the same pattern of impacts
    margin: float  # by which any alignment with another start costs more

    @property
    def is_regular(self) -> bool:
        """Whether the impacts keep their pattern. If not, some may have been taken for others."""
        return self.scatter_ms <= _MOST_SCATTER_MS

    @property
    def sure(self) -> bool:
        """Whether the match is good and regular, and no alignment with another start is nearly as good."""
        return self.match >= _SURE_MATCH and self.is_regular and self.margin >= _LEAST_MARGIN

    @property
    def matches(self) -> bool:
        """Whether the record has the template's pattern of impacts at all."""
        return self.match >= _LEAST_MATCH


def align(vibration_g: ArrayLike, template: Template, covered_ms: float = 0.0) -> Alignment:
    """Align a record at 25.6 kS/s with a template. It may be clipped, or of another length or gain.

    The record has shape (samples,), and starts where the template's records did, as at the command. For the first
    `covered_ms`, another movement may add to the record, as the closing does in a close-open.
    """
    return align_curves(Curves.of(_record(vibration_g), template.curves.floor), template, covered_ms)


def align_curves(curves: Curves, template: Template, covered_ms: float = 0.0) -> Alignment:
    """The same as `align`, for a record whose curves are already known."""
    earliest = min(_frames(_EARLIEST_MS), int(template.impact_frames[template.first_main]) + _frames(_BEFORE_MS))
    shifts = np.arange(-earliest, max(curves.onset.size - template.impact_frames[0], 1))
    totals = _least_costs(_mismatch(curves, template, shifts, _frames(covered_ms)), template)
    best = totals.argmin(axis=1)
    shift_ms = FRAME_MS * (shifts[best] + np.array([vertex(row, at) for row, at in zip(totals, best, strict=True)]))

    first, main = template.first_main, slice(template.first_main, template.last_main + 1)
    rivals = totals[first, np.abs(shifts - shifts[best[first]]) > _frames(_RIVAL_MS)]
    margin = rivals.min(initial=np.inf) - totals[first].min()
    away_ms = FRAME_MS * shifts - shift_ms[:, None]
    onsets = np.interp(template.impact_frames + shifts[best], np.arange(curves.onset.size), curves.onset, right=0)
    likelihoods = np.exp((totals.min() - totals) / _COST_SCALE)
    return Alignment(
        shift_ms=shift_ms,
        shift_sd_ms=np.sqrt(np.vecdot(away_ms**2, likelihoods) / likelihoods.sum(axis=1)),
        found=onsets > _FOUND_SHARE * template.curves.onset[template.impact_frames],
        delay_ms=float(shift_ms[first]),
        duration_ms=float(shift_ms[template.last_main] - shift_ms[first]),
        scatter_ms=_scatter_ms(template.impact_ms[main], shift_ms[main]),
        match=_match(curves, template, shift_ms, covered_ms),
        margin=float(margin),
    )


def _record(samples: ArrayLike) -> Floats:
    record = finite_array(samples, "a record", "(samples,)")
    if record.size < _LEAST_SAMPLES:
        raise ValueError(f"a record must have at least {_LEAST_SAMPLES} samples, not {record.size}")
    return record


def _frames(duration_ms: float) -> int:
    return round(duration_ms / FRAME_MS)


def _mismatch(curves: Curves, template: Template, shifts: Frames, covered_frames: int) -> Singles:
    """The cost of each impact (rows) at each shift (columns)."""
    lead, trail = -int(shifts[0]), template.curves.onset.size
    # The levels are in units of the largest mismatch that counts. Single precision halves the time.
    level = padded((curves.envelope_db / _MOST_MISMATCH_DB).astype(np.float32), lead, trail)
    onset = padded(curves.onset.astype(np.float32), lead, trail)
    usual_level = (template.curves.envelope_db / _MOST_MISMATCH_DB).astype(np.float32)[:, None]
    usual_onset = template.curves.onset.astype(np.float32)[:, None]
    covered = np.zeros(onset.size, dtype=np.bool_)
    if covered_frames:
        covered[: lead + covered_frames] = True
    # Row f of each is the record's value at the template's frame f, for every shift.
    own_level, own_onset, is_covered = (windows(curve, shifts.size) for curve in (level, onset, covered))

    # An impact past the record's end is as good as missing, or a stalled stroke would read as a very late one.
    costs = np.full((len(template.spans), shifts.size), _MISSING_COST, dtype=np.float32)
    for cost, span, frame in zip(costs, template.spans, template.impact_frames.tolist(), strict=True):
        within = slice(max(lead + curves.onset.size - frame, 0))
        excess = own_level[span, within] - usual_level[span]
        # A louder impact is still that impact, so only its shape counts. A quieter one may be none at all.
        shape = excess - np.maximum(excess.sum(axis=0) / len(excess), 0)
        level_cost = np.minimum(shape * shape, 1)
        shared = np.minimum(own_onset[span, within], usual_onset[span])
        if covered_frames:
            hidden = is_covered[span, within] & (excess > 0)
            level_cost[hidden] = 0
            shared = np.where(hidden, np.maximum(shared, _HIDDEN_SHARE * usual_onset[span]), shared)
        # A shared onset counts twice, since it leaves neither the template's nor the record's unexplained.
        cost[within] = np.minimum(_ENVELOPE_WEIGHT * level_cost.sum(axis=0), _MISSING_COST) - 2 * shared.sum(axis=0)

    # Vibration ahead of the first impact is unexplained, so a late alignment must pay for what it skips. An early one
    # pays likewise for putting that impact before the record.
    first = template.spans[0].start
    quiet = max(usual_level[: first + 1].max(), curves.envelope_db.min() / _MOST_MISMATCH_DB)
    loud = (level - quiet - 1).clip(0, 1) * ~covered
    costs[0] += _SKIPPED_COST * loud.cumsum()[first : first + shifts.size]
    costs[0] += _MISSING_COST * (template.impact_frames[0] + shifts < 0)
    if covered_frames:
        # The other movement's impacts can pass for these, and would make the stroke early, which few faults do.
        costs += _COVERED_PENALTY_PER_MS * FRAME_MS * np.maximum(-shifts, 0)
    return costs


def _least_costs(costs: Singles, template: Template) -> Singles:
    """For each impact and shift, the cost of the best whole alignment that has it (the min-marginals).

    A cost that is more than `_HOPELESS_COST` above the least may be given too high.
    """
    count = costs.shape[1]
    onward = costs.copy()  # the least cost of each impact and all after it
    for impact, (shortening, penalty) in reversed(list(enumerate(template.penalties))):
        # Row k has the next impact's costs after the k-th change of shift.
        changed = windows(padded(onward[impact + 1], shortening, penalty.size - 1 - shortening, np.inf), count)
        onward[impact] += (changed + penalty[:, None]).min(axis=0)

    totals, so_far = onward.copy(), costs[0]
    for impact, (shortening, penalty) in enumerate(template.penalties):
        hopeful = np.flatnonzero(totals[impact] < totals[impact].min() + _HOPELESS_COST)
        # Row k has the penalty for going from the k-th hopeful shift to each shift of the next impact.
        moves = windows(padded(penalty, count, count, np.inf), count)[count + shortening - hopeful]
        earlier = (so_far[hopeful, None] + moves).min(axis=0)
        totals[impact + 1] += earlier
        so_far = earlier + costs[impact + 1]
    return totals


def _scatter_ms(impact_ms: Floats, shift_ms: Floats) -> float:
    """The rms of the shifts about their least-squares line."""
    times, shifts = impact_ms - impact_ms.mean(), shift_ms - shift_ms.mean()
    residuals = shifts - times * (times @ shifts) / max(times @ times, 1e-9)
    return float(np.sqrt(residuals @ residuals / residuals.size))


def _match(curves: Curves, template: Template, shift_ms: Floats, covered_ms: float) -> float:
    template_ms = FRAME_MS * np.arange(template.curves.onset.size, dtype=np.float64)
    record_ms = template.record_ms(template_ms, shift_ms)
    within = (record_ms >= covered_ms) & (template_ms <= template.impact_ms[-1] + _AFTER_MS)
    own = np.interp(record_ms[within], FRAME_MS * np.arange(curves.onset.size), curves.onset, right=0) ** 2
    usual = template.curves.onset[within] ** 2
    return float(own @ usual / max(float(np.linalg.norm(own) * np.linalg.norm(usual)), 1e-12))
