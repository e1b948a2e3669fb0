"""Compare two small sets of one sensor's records, such as two visits to a breaker, with no trained model.

Every record is aligned with a template of the earlier set, and measured. A feature has changed when the sets'
medians differ by more than

    limit = hypot(tolerance, 2.5 * scatter * sqrt(1 / n_before + 1 / n_after)), and at most twice the tolerance,

where the scatter is the pooled standard deviation within the sets. The tolerance covers what one afternoon's records
cannot show: other weather, and a sensor that was mounted afresh. A median would hide one bad operation, such as the
first after a long rest, so a feature has also changed when a single later record lies 2.5 tolerances off.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from scipy import fft

from daqmon_models.arrays import RATE_HZ, Floats, decibels, samples_in
from daqmon_models.features.aligner import Alignment, Template, align
from daqmon_models.features.spectral_lines import line_spectrum, match_lines, mean_lines
from daqmon_models.signal.cleaning import without_hum, without_spikes
from daqmon_models.waveform import Waveform

COVERED_TEMPERATURE_C = 20.0  # the difference that the timing tolerances allow for; they grow with a larger one

_STANDARD_ERRORS = 2.5
_MOST_TOLERANCES, _LONE_TOLERANCES = 2.0, 2.5
_ASSUMED_SCATTER = 0.25  # of the tolerance. It counts as one more record, so that one record a side has a scatter
_SPIKE_RATIO = 6.5
_SHORTEST_STROKE_MS = 25.0  # a shorter one is given this one's tolerance in ms
_SEGMENT_MS, _SEGMENT_LEAD_MS = 10.0, 1.25
_STRONG_DB, _FLOOR_DB = 20.0, 25.0  # below the loudest segment: what gives the overall level, and what is ignored
_LOW_BAND_HZ, _HIGH_BAND_HZ = (250, 3_000), (3_000, 10_000)


class Aspect(Enum):
    """What is compared: its name, its unit, and its tolerances between visits and between sister breakers."""

    PATTERN = ("match of the impacts' pattern", "%", 15.0, 30.0)
    START = ("start", "ms", 2.0, 3.0)
    DURATION = ("duration", "ms", 4.0, 10.0)  # these two tolerances are in percent of the stroke
    IMPACT = ("time of the impact", "ms", 1.2, 2.5)  # beyond what the start and the duration account for
    LEVEL = ("overall level", "dB", 6.0, None)
    SEGMENT = ("level", "dB", 4.0, None)  # of 10 ms, beyond the overall change
    BALANCE = ("level above 3 kHz against that below", "dB", 4.0, None)
    PITCH = ("pitch of the resonances", "%", 1.5, None)

    def __init__(self, words: str, unit: str, tolerance: float, sister_tolerance: float | None) -> None:
        self.words, self.unit, self.tolerance, self.sister_tolerance = words, unit, tolerance, sister_tolerance


_ADVICE = {
    Aspect.PATTERN: "The mechanism no longer moves as it did. Check that it completes its travel, and time it.",
    Aspect.START: "Check the control voltage, the coil, its armature and the latch.",
    Aspect.DURATION: "Check the spring or the drive's pressure, the lubrication and the damper.",
    Aspect.IMPACT: "Check the damper, the contacts' wipe and the linkage for wear.",
    Aspect.LEVEL: "Check the sensor's position, mounting and sensitivity first, and then the spring or the drive.",
    Aspect.SEGMENT: "Check the damper, the end stop and the linkage's joints.",
    Aspect.BALANCE: "Check that the sensor is mounted as before, and then the frame's bolts and the end stop.",
    Aspect.PITCH: "Check that the sensor is where it was, and then the frame for loose bolts or a crack.",
}


@dataclass(frozen=True)
class Difference:
    """One feature in the later records, less the same in the earlier ones. All figures are in the feature's unit."""

    feature: Aspect
    at_ms: float | None  # where in the earlier stroke, for a feature that is measured along it
    change: float  # of the median
    limit: float
    scatter_before: float | None  # the standard deviation within a set; None for a single record
    scatter_after: float | None
    outlier: tuple[int, float] | None  # the index and the change of a later record that is far off by itself

    @property
    def has_changed(self) -> bool:
        return abs(self.change) > self.limit or self.outlier is not None

    @property
    def name(self) -> str:
        return self.feature.words if self.at_ms is None else f"{self.feature.words} at {self.at_ms:.0f} ms"

    @property
    def share_of_limit(self) -> float:
        return abs(self.change) / self.limit

    def words(self, later_names: Sequence[str]) -> str:
        """The evidence in one line. `later_names` has a name for each of the later records."""
        unit = self.feature.unit
        if self.outlier and abs(self.change) <= self.limit:
            index, change = self.outlier
            return f"{self.name} {change:+.1f} {unit} in {later_names[index]}, though not in most"
        return f"{self.name} {self.change:+z.1f} {unit} (limit ±{self.limit:.1f})"


@dataclass(frozen=True)
class SetComparison:
    """How the later records differ from the earlier ones. A positive time is later, and a positive level louder."""

    differences: list[Difference]  # all that were judged, in the order of `Aspect`
    delay_ms: float | None  # None if the records are untimed, or could not be aligned
    duration_ms: float | None
    level_db: float | None  # None where only the timing was compared
    shift_ms: list[tuple[float, float]]  # each main impact's time in the earlier stroke, and its whole shift
    levels_db: list[tuple[float, float]]  # each segment's middle in the earlier stroke, and its whole change

    @property
    def largest(self) -> list[Difference]:
        """For each feature that was judged, the place where it differs most."""
        groups = ([one for one in self.differences if one.feature is feature] for feature in Aspect)
        return [max(group, key=lambda one: (one.has_changed, one.share_of_limit)) for group in groups if group]

    @property
    def changes(self) -> list[Difference]:
        """The features that have changed: a lost pattern first, and then by how far each is past its limit."""
        changed = [one for one in self.largest if one.has_changed]
        return sorted(changed, key=lambda one: (one.feature is not Aspect.PATTERN, -one.share_of_limit))

    @property
    def advice(self) -> str | None:
        """What to check, for the first of `changes`."""
        return _ADVICE[self.changes[0].feature] if self.changes else None


def compare(
    before: Sequence[Waveform],
    after: Sequence[Waveform],
    *,
    sister: bool = False,
    timing_only: bool = False,
    temperature_difference_c: float = 0.0,
) -> SetComparison:
    """Compare two sets of one or more records, each of which must hold a movement. All are cut to the shortest.

    With `sister`, they are of two breakers of one design, so only the timing is compared, with wider tolerances.
    `timing_only` is for records whose levels cannot be trusted, such as clipped ones.
    """
    length = min(len(waveform.window) for waveform in (*before, *after))
    records_g = [_cleaned(waveform)[:length] for waveform in (*before, *after)]
    count = len(before)
    template = Template.fit(records_g[:count])
    alignments = [align(record_g, template) for record_g in records_g]

    # An impact that most later records lack has no time of its own. It shows in the pattern and the levels.
    is_found = np.mean([one.found for one in alignments[count:]], axis=0) >= 0.5
    later = [index for index in range(template.first_main + 1, template.last_main + 1) if is_found[index]]
    main = [template.first_main, *later]
    impacts_ms, shifts_ms = template.impact_ms[main], np.array([one.shift_ms[main] for one in alignments])

    def judged(feature: Aspect, values: Sequence[float] | Floats, at_ms: float | None = None) -> Difference:
        tolerance = feature.sister_tolerance if sister and feature.sister_tolerance else feature.tolerance
        if feature is Aspect.DURATION:
            tolerance *= max(impacts_ms[-1] - impacts_ms[0], _SHORTEST_STROKE_MS) / 100
        if feature.unit == "ms":
            tolerance *= max(abs(temperature_difference_c) / COVERED_TEMPERATURE_C, 1)
        return _difference(feature, at_ms, np.asarray(values[:count]), np.asarray(values[count:]), tolerance)

    is_timed = all(waveform.timed for waveform in (*before, *after))
    # The template is made of the earlier records, so a later one cannot be at fault for matching it better.
    usual_match = np.median([one.match for one in alignments[:count]])
    pattern = judged(Aspect.PATTERN, [100 * min(one.match, usual_match) for one in alignments])
    start, duration = judged(Aspect.START, shifts_ms[:, 0]), judged(Aspect.DURATION, np.diff(shifts_ms).sum(axis=1))
    # Where the pattern is lost, the impacts' shifts are guesses, and so is all that is measured along the stroke.
    is_aligned = abs(pattern.change) <= pattern.limit
    has_start = is_timed and (is_aligned or all(one.sure for one in alignments[count:]))

    differences, level_db, levels_db = [pattern, start] if has_start else [pattern], None, []
    if is_aligned:
        differences.append(duration)
        even_ms = np.array([np.interp(impacts_ms, impacts_ms[[0, -1]], row[[0, -1]]) for row in shifts_ms])
        for at_ms, residuals_ms in list(zip(impacts_ms, (shifts_ms - even_ms).T, strict=True))[1:-1]:
            differences.append(judged(Aspect.IMPACT, residuals_ms, float(at_ms)))
    if not (sister or timing_only):
        middles_ms, overall_db, segments_db = _levels_db(records_g, alignments, template, count)
        differences.append(level := judged(Aspect.LEVEL, overall_db))
        level_db = level.change
        for at_ms, values_db in zip(middles_ms, segments_db.T, strict=True) if is_aligned else ():
            differences.append(segment := judged(Aspect.SEGMENT, values_db, float(at_ms)))
            levels_db.append((float(at_ms), level_db + segment.change))
        differences.append(judged(Aspect.BALANCE, [_balance_db(record_g) for record_g in records_g]))
        differences.append(judged(Aspect.PITCH, _pitches_percent(records_g, count)))

    if not is_timed:
        shifts_ms = shifts_ms - shifts_ms[:, :1]
    whole_ms = np.median(shifts_ms[count:], axis=0) - np.median(shifts_ms[:count], axis=0)
    return SetComparison(
        differences=differences,
        delay_ms=start.change if has_start else None,
        duration_ms=duration.change if is_aligned else None,
        level_db=level_db,
        shift_ms=list(zip(impacts_ms.tolist(), whole_ms.tolist(), strict=True)) if is_aligned else [],
        levels_db=levels_db,
    )


def _cleaned(waveform: Waveform) -> Floats:
    return without_hum(without_spikes(waveform.window, _SPIKE_RATIO)[0])


def _difference(feature: Aspect, at_ms: float | None, before: Floats, after: Floats, tolerance: float) -> Difference:
    squares = before.size * before.var() + after.size * after.var() + (_ASSUMED_SCATTER * tolerance) ** 2
    standard_error = np.sqrt(squares / (before.size + after.size - 1) * (1 / before.size + 1 / after.size))
    changes = after - np.median(before)
    furthest = int(np.abs(changes).argmax())
    # Earlier records that were as far apart show that the breaker, or the measure, has always been that uneven.
    is_outlier = abs(changes[furthest]) > max(_LONE_TOLERANCES * tolerance, np.ptp(before) + tolerance)
    return Difference(
        feature=feature,
        at_ms=at_ms,
        change=float(np.median(changes)),
        limit=float(min(np.hypot(tolerance, _STANDARD_ERRORS * standard_error), _MOST_TOLERANCES * tolerance)),
        scatter_before=float(before.std(ddof=1)) if before.size > 1 else None,
        scatter_after=float(after.std(ddof=1)) if after.size > 1 else None,
        outlier=(furthest, float(changes[furthest])) if is_outlier else None,
    )


def _levels_db(
    records_g: list[Floats], alignments: list[Alignment], template: Template, count: int
) -> tuple[Floats, Floats, Floats]:
    """The segments' middles, each record's overall level, and its segments' levels (columns) with that taken out.

    The overall level is the median change of the strong segments, so that one violent impact does not move it.
    """
    length = samples_in(_SEGMENT_MS)
    first = samples_in(max(template.impact_ms[0] - _SEGMENT_LEAD_MS, 0))
    segments = max((len(records_g[0]) - first) // length, 1)
    template_ms = 1e3 * (first + np.arange(segments * length, dtype=np.float64)) / RATE_HZ
    places = np.array([template.record_ms(template_ms, one.shift_ms) for one in alignments]) * RATE_HZ / 1e3
    places = places.reshape(len(records_g), segments, length)
    # A late stroke runs past its record's end, and only the segments that all records hold are compared.
    is_held = places.max(axis=(0, 2)) < len(records_g[0])
    is_held[0] = True
    pairs = zip(places[:, is_held], records_g, strict=True)
    power = np.array([np.interp(at, np.arange(len(record_g)), record_g**2).mean(axis=1) for at, record_g in pairs])

    usual = np.median(power[:count], axis=0)
    is_strong = decibels(usual) >= decibels(usual).max() - _STRONG_DB
    overall_db = np.median(decibels(power[:, is_strong]) - decibels(usual[is_strong]), axis=1)
    segments_db = decibels(power / 10 ** (overall_db[:, None] / 10) + usual.max() * 10 ** (-_FLOOR_DB / 10))
    return template_ms.reshape(segments, length).mean(axis=1)[is_held], overall_db, segments_db


def _balance_db(record_g: Floats) -> float:
    power, hz = np.abs(fft.rfft(record_g)) ** 2, fft.rfftfreq(len(record_g), 1 / RATE_HZ)
    bands = np.array([power[(hz >= low) & (hz < high)].sum() for low, high in (_LOW_BAND_HZ, _HIGH_BAND_HZ)])
    # A band that is all but empty holds only the day's noise.
    low_db, high_db = decibels(bands + bands.sum() * 10 ** (-_FLOOR_DB / 10))
    return float(high_db - low_db)


def _pitches_percent(records_g: list[Floats], count: int) -> list[float]:
    spectra = [line_spectrum(record_g) for record_g in records_g]
    usual = mean_lines(spectra[:count])
    return [match_lines(lines, usual)[0] for lines in spectra]
