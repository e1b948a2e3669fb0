"""One sensor's usual stroke, from a model's healthy records or from the first operations of a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

import daqmon_models
from daqmon.domain.capture import Kind
from daqmon_models.arrays import RATE_HZ, Floats, samples_in
from daqmon_models.classifier.reference import EARLY_MS
from daqmon_models.diagnosis import Coil
from daqmon_models.features.aligner import Alignment, Curves, Template, align
from daqmon_models.features.spectra import line_spectrum, match_lines, mean_lines
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY
from daqmon_models.signal.cleaning import without_hum, without_spikes
from daqmon_models.signal.onsets import STRONG_SHARE, TRAIN_MS, Envelope, Movement, find_onsets
from daqmon_models.waveform import Waveform

MOST_MEMBERS = 7

_LEAD_MS = 25.0  # before the trigger. A vibration trigger may be passed only by a stroke's second impact
_ATTACK_MS = 5.0  # within which one impact reaches its peak
# The aligner follows small changes of speed. A stroke that fits it badly is tried again at these durations.
_COARSE_DURATIONS, _GOOD_FIT = (0.8, 1.2, 1.4), 0.9
_FIT_PER_SCATTER_MS = 0.07
_LEAST_REPEATABILITY, _USUAL_REPEATABILITY = 0.3, 0.65
_MOST_PITCH_PERCENT = 2.5  # further than weather moves it, so that lines which match only there do so by chance

# Frost, a long rest and a low battery together make a healthy stroke no later, and no weaker, than these.
MOST_DELAY_MS = 8.0
MOST_WEAKENING_DB = 7.0
LEAST_TAIL_DB = -8.0  # of a stroke's last impacts, against the usual ones
_MOST_DURATION_CHANGE = 0.22  # as a share of the usual duration. No weather comes to this
# A healthy stroke may lose a rebound, or a few faint impacts in noise, but its match stays above this.
_MOST_MISSING_IMPACTS, _LEAST_HEALTHY_MATCH = 1, 0.77
_HIDING_SHARE = 0.01  # of the usual peak. Louder noise may hide more of its impacts


class Stroke:
    """What one sensor recorded between two times, in ms from the trigger. Each figure is worked out once, if needed."""

    def __init__(self, waveform: Waveform, from_ms: float = 0.0, until_ms: float = math.inf) -> None:
        self.waveform = waveform
        self.from_ms, self.until_ms = from_ms, min(until_ms, 1e3 * len(waveform.window) / RATE_HZ)
        self.whole_envelope = Envelope.of(waveform)
        self.movement = find_onsets(self.whole_envelope.between(from_ms, until_ms))

    @classmethod
    def whole(cls, waveform: Waveform) -> "Stroke":
        return cls(waveform, 0.0 if waveform.timed else -_LEAD_MS)

    @cached_property
    def vibration_g(self) -> Floats:
        """The cleaned samples from `_LEAD_MS` before the trigger, with zeros before `from_ms`."""
        lead, waveform = samples_in(_LEAD_MS), self.waveform
        before_g = np.zeros(0) if waveform.before_g is None else waveform.before_g[-lead:]
        samples_g = np.nan_to_num(np.concatenate([before_g, waveform.window]), posinf=0, neginf=0)
        cleaned_g = np.pad(without_hum(without_spikes(samples_g)[0]), (lead - len(before_g), 0))
        cleaned_g[: samples_in(max(self.from_ms + _LEAD_MS, 0))] = 0
        return cleaned_g[: lead + samples_in(self.until_ms)]

    @cached_property
    def _template(self) -> Template:
        return Template.of_curves(Curves.of(self.vibration_g))

    @property
    def start_ms(self) -> float:
        """Its first main impact, as a model of this stroke alone would choose it."""
        return self._template.start_ms - _LEAD_MS

    @property
    def onsets_ms(self) -> list[float]:
        """The times of its impacts, as the aligner finds them. It also finds one that falls into another's ringing."""
        return list((self._template.impact_ms - _LEAD_MS).tolist())

    @property
    def is_one_impact(self) -> bool:
        """Whether it is a lone knock or click.

        A quick drive's end stop falls into the ringing of its start. The rms then hardly rises, but the high bands do.
        """
        if not self.movement.may_be_one_impact:
            return False
        envelope = self.movement.envelope
        least_g = STRONG_SHARE * envelope.peak_g
        strong_ms = [ms for ms in self.onsets_ms if envelope.between(ms, ms + _ATTACK_MS).peak_g > least_g]
        return not strong_ms or bool(strong_ms[-1] - strong_ms[0] <= _ATTACK_MS)

    @cached_property
    def lines(self) -> Floats:
        return line_spectrum(self.vibration_g, self.waveform.rest_noise_g or 0.0)

    @cached_property
    def coil(self) -> Coil | None:
        current_a = self.waveform.coil_a
        if current_a is None or len(current_a) < 2 or not np.isfinite(current_a).all():
            return None
        return daqmon_models.coil_signature(current_a, RATE_HZ)


@dataclass(frozen=True)
class Timing:
    """A stroke's timing against the usual one's."""

    delay_ms: float
    duration_change: float  # as a share of the usual duration
    alignment: Alignment

    @property
    def fit(self) -> float:
        """How well a delay and a change of speed explain the stroke, up to 1."""
        return self.alignment.match - _FIT_PER_SCATTER_MS * self.alignment.scatter_ms

    @property
    def likeness(self) -> float:
        """The fit, less the change of duration: how like the usual stroke it is at the usual speed, up to 1."""
        return self.fit - abs(self.duration_change)


class ReferenceStroke:
    """The usual stroke of one sensor, for one kind of operation.

    `start_ms` is the start at which a model reads no delay, if there is a model.
    """

    def __init__(self, members: Sequence[Stroke], start_ms: float | None = None) -> None:
        self._members, self._models_start_ms = members, start_ms
        self.timed = all(member.waveform.timed for member in members)
        movements = [member.movement for member in members]
        figures = np.array([(one.start_ms, one.end_ms, one.envelope.energy_db) for one in movements])
        median = np.median(figures, axis=0)
        # One of them, since a mean would blur the impacts of strokes that began at different times.
        self._typical = members[int(np.abs(figures - median).sum(axis=1).argmin())]
        self.movement = self._typical.movement
        self._threshold_start_ms, self._energy_db = float(median[0]), float(median[2])

    @cached_property
    def start_ms(self) -> float:
        """The usual start. With no model, the first member decides which impact that is, so more members keep it."""
        if self._models_start_ms is not None:
            return self._models_start_ms
        first = self._members[0]
        return first.start_ms - self.timing(first).delay_ms

    def prepare(self) -> None:
        """Fit now what would otherwise be fitted on first use, while a verdict waits."""
        _ = self._template, self._lines, self._repeatability

    @cached_property
    def _template(self) -> Template:
        return Template.fit([member.vibration_g for member in self._members])

    @cached_property
    def _lines(self) -> Floats:
        return mean_lines([member.lines for member in self._members])

    @cached_property
    def _repeatability(self) -> float:
        """The correlation of one healthy stroke's lines with the next one's."""
        pairs = [match_lines(one.lines, other.lines)[1] for one, other in pairwise(self._members)]
        return max(float(np.median(pairs)), _LEAST_REPEATABILITY) if pairs else _USUAL_REPEATABILITY

    @property
    def halfway_ms(self) -> float:
        return (self.movement.onset_ms + self.movement.tail_ms) / 2

    @property
    def tail_ms(self) -> float:
        """The time from which a healthy stroke has only its last impacts to come."""
        return self.movement.tail_ms - EARLY_MS

    @property
    def last_impact_ms(self) -> float:
        """As `tail_ms`, but from before any impact that still rings then, so that a quick stroke's is not left out."""
        tail_ms = self.movement.tail_ms
        ringing_ms = [ms for ms in self._typical.onsets_ms if ms < tail_ms + EARLY_MS]
        return min(max(ringing_ms, default=tail_ms), tail_ms) - EARLY_MS

    def level_db(self, movement: Movement) -> float:
        """A movement's energy relative to the usual stroke's, in dB."""
        return movement.envelope.energy_db - self._energy_db

    def level_after_db(self, envelope: Envelope, from_ms: float, delay_ms: float = 0.0) -> float:
        """The energy of `envelope` after `from_ms + delay_ms`, in dB relative to the usual stroke's after `from_ms`."""
        usual_db = np.median([member.movement.envelope.between(from_ms).energy_db for member in self._members])
        return envelope.between(from_ms + delay_ms).energy_db - float(usual_db)

    def initial_level_db(self, movement: Movement) -> float:
        """The energy of a movement's first `TRAIN_MS`, relative to that of the usual stroke's, in dB."""
        own, usual = (one.envelope.between(one.onset_ms, one.onset_ms + TRAIN_MS) for one in (movement, self.movement))
        return own.energy_db - usual.energy_db

    def resonance(self, stroke: Stroke) -> float:
        """How well a stroke's spectral lines match the usual ones: about 1 for this stroke, and 0 for another frame."""
        return self.line_correlation(stroke) / self._repeatability

    def line_correlation(self, stroke: Stroke) -> float:
        pitch_percent, correlation = match_lines(stroke.lines, self._lines)
        return correlation if abs(pitch_percent) < _MOST_PITCH_PERCENT else 0.0

    def timing(self, stroke: Stroke) -> Timing:
        """Align a stroke with the usual one."""
        first = self._timing_at(stroke, 1.0)
        if first.fit > _GOOD_FIT or not self._template.stroke_ms:
            return first
        others = [self._timing_at(stroke, duration) for duration in _COARSE_DURATIONS]
        return max(first, *others, key=lambda timing: timing.fit)

    def lag_ms(self, stroke: Stroke) -> float | None:
        """How much longer after its trigger a stroke starts than the members did after theirs; None if unsure."""
        timing = self.timing(stroke)
        return timing.delay_ms - self._usual_lag_ms if timing.alignment.sure else None

    @cached_property
    def _usual_lag_ms(self) -> float:
        """The template has the timing of one member, which need not be the same one on every pole."""
        return float(np.median([self.timing(member).delay_ms for member in self._members]))

    def _timing_at(self, stroke: Stroke, duration: float) -> Timing:
        template, samples_g = self._template, stroke.vibration_g
        if duration != 1:  # picking samples keeps the envelope, which is all that the aligner compares
            samples_g = samples_g[np.arange(0, samples_g.size - 1, duration).astype(int)]
        found = align(samples_g, template)
        return Timing(
            delay_ms=duration * (template.start_ms + found.delay_ms) - template.start_ms,
            duration_change=duration * (1 + found.duration_ms / max(template.stroke_ms, 1.0)) - 1,
            alignment=found,
        )

    def gross_changes(self, stroke: Stroke) -> list[str]:
        """In words, a change in the rhythm of a whole stroke that no weather explains.

        In a far slower stroke, the aligner may take one impact for the next. A classifier then reads the usual times,
        and only the impacts that are not found show the change.
        """
        if self.timed and not stroke.waveform.timed:
            return []  # its capture began when its vibration did, and so may lack a quiet first part
        timing = self.timing(stroke)
        change_ms = timing.duration_change * self._template.stroke_ms
        if abs(timing.duration_change) > _MOST_DURATION_CHANGE and abs(change_ms) > MOST_DELAY_MS:
            return [f"stroke takes {abs(timing.duration_change):.0%} {'longer' if change_ms > 0 else 'less time'}"]
        if (stroke.waveform.rest_noise_g or 0.0) > _HIDING_SHARE * self.movement.envelope.peak_g:
            return []
        found = timing.alignment.found[self._template.first_main :]
        missing = np.count_nonzero(~found)
        if missing > _MOST_MISSING_IMPACTS and timing.alignment.match < _LEAST_HEALTHY_MATCH:
            return [f"{missing} of its {found.size} impacts are missing, or far from their usual times"]
        return []

    def late_start(self, stroke: Stroke) -> list[str]:
        """In words, a start that no weather explains. It shows even if only the stroke's first part is recorded."""
        if not (self.timed and stroke.waveform.timed):
            return []
        timing = self.timing(stroke)
        delay_ms = timing.delay_ms
        if not timing.alignment.sure:  # as of a stroke that is cut short. Its first main impact can still be timed
            delay_ms = stroke.movement.earliest_start_ms - self._threshold_start_ms
        if delay_ms <= MOST_DELAY_MS:
            return []
        return [f"starts {delay_ms:.0f} ms late", *self._place_of_delay(stroke, delay_ms)]

    def _place_of_delay(self, stroke: Stroke, delay_ms: float) -> list[str]:
        """In words, where in the chain a delay arose, if the coil's current shows that."""
        usual_ms = [one.coil.armature_ms for one in self._members if one.coil and one.coil.armature_ms is not None]
        if not usual_ms or stroke.coil is None or stroke.coil.armature_ms is None:
            return []
        late_ms = stroke.coil.armature_ms - np.median(usual_ms)
        if late_ms > delay_ms / 2:
            return [f"the plunger strikes {late_ms:.0f} ms late, so the delay lies in the coil or its plunger"]
        return ["the plunger strikes on time, so the delay lies in the latch or beyond"]

    def start_of(self, stroke: Stroke) -> float:
        """When a stroke made the impact at which the usual one starts. A threshold could pick another each time."""
        if self.timed and stroke.waveform.timed and (timing := self.timing(stroke)).alignment.matches:
            return self.start_ms + timing.delay_ms
        return stroke.start_ms


References = dict[Kind, tuple[ReferenceStroke | None, ...]]  # of openings and of closings, for each sensor


@lru_cache(maxsize=16)  # two models of four sensors
def usual_stroke_of(part: SensorModel) -> ReferenceStroke | None:
    """The usual stroke that a sensor's model knows."""
    if part.converted:  # which has no waveforms
        return None
    reference, waveforms = part.reference, part.waveforms[HEALTHY]
    members = waveforms[:: math.ceil(len(waveforms) / MOST_MEMBERS)]
    start_ms = reference.template.start_ms + float(reference.readouts["delay_ms"] @ reference.healthy.mean)
    return ReferenceStroke([Stroke.whole(member) for member in members], start_ms if reference.timed else None)
