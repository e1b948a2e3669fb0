"""Compare a new baseline's timing with the one before it.

Timing does not depend on the sensor, so a replaced sensor must not hide that the mechanism has changed.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from statistics import median

from daqmon.archive import model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import DEPARTURE
from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.workflows.stored_models import load_model
from daqmon.workflows.training import LEARNED_KINDS
from daqmon_models.diagnosis import NO_MOVEMENT, Diagnosis
from daqmon_models.measures import ARMATURE, COMPENSATED_DELAY, COMPENSATED_DURATION, DELAY, DURATION
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY
from daqmon_models.waveform import Waveform

EarlierParts = dict[tuple[int, Kind], tuple[int, SensorModel]]  # by sensor and kind, each with its version

_TIMING_MEASURES = (DELAY, DURATION, COMPENSATED_DELAY, COMPENSATED_DURATION, ARMATURE)
_MOST_VERSIONS_TRIED = 4  # enough for each of three poles' sensors to have been replaced in turn


def earlier_parts(db: Db, sensors: int, wanted: Iterable[int]) -> EarlierParts:
    """The classifiers that last judged the wanted sensors. Empty for a breaker's first baseline."""
    found: EarlierParts = {}
    missing = set(wanted)
    for version in model_versions.latest_in_force(db, _MOST_VERSIONS_TRIED) if missing else ():
        try:
            model = load_model(db, version)
        except DaqmonError:
            continue
        if len(model.sensors) == sensors:
            for sensor in missing:
                parts = {kind: model.part(sensor, kind) for kind in LEARNED_KINDS}
                found |= {(sensor, kind): (version, part) for kind, part in parts.items() if part}
        missing -= {sensor for sensor, _ in found}
        if not missing:
            break
    return found


def with_earlier_timing(assessment: Assessment, capture: Capture, earlier: EarlierParts) -> Assessment:
    """Add the timing of the sensors that are learning, against their earlier baseline, and a finding if it departs."""
    channels, changes = dict(assessment.channels), {}
    for index, (name, pole) in enumerate(assessment.channels.items()):
        if (index, capture.kind) not in earlier or pole.measures is None or pole.fault == NO_MOVEMENT:
            continue
        waveform = replace(capture.waveforms[index], timed=capture.context.commanded)
        found = _timing(earlier[index, capture.kind][1], waveform)
        if found.measures is None:
            continue
        timing = {measure.key: measure.of(found.measures) for measure in _TIMING_MEASURES}
        channels[name] = pole.model_copy(update={"measures": pole.measures.model_copy(update=timing)})
        if found.verdict.is_fault and not pole.verdict.is_fault:
            changes[index] = f"on {name} {found.evidence[0]}" if len(channels) > 1 else found.evidence[0]
    measures = channels[assessment.channel or next(iter(channels))].measures
    assessment = assessment.model_copy(update={"channels": channels, "measures": measures})
    if changes:
        return assessment.with_finding(DEPARTURE, f"unlike the baseline before: {'; '.join(changes.values())}", changes)
    return assessment


def review_against(model: BreakerModel, earlier: EarlierParts) -> tuple[list[str], bool]:
    """A review line for each classifier that has an earlier one, and whether the timing of any has changed."""
    lines, changed = [], False
    for (index, kind), (version, before) in sorted(earlier.items()):
        if part := model.part(index, kind):
            found = [_timing(before, waveform) for waveform in part.waveforms[HEALTHY]]
            differs = 2 * sum(one.verdict.is_fault for one in found) > len(found)
            where = f"sensor {model.sensors[index].name}, {kind}s, against model {version}"
            lines.append(f"{where}: {_in_words(found, differs)}")
            changed |= differs
    return lines, changed


def _timing(part: SensorModel, waveform: Waveform) -> Diagnosis:
    return part.diagnose(waveform, timing_only=True)


def _in_words(found: list[Diagnosis], differs: bool) -> str:
    measures = [one.measures for one in found if one.measures]
    delays_ms = [one.delay_ms for one in measures if one.delay_ms is not None]
    durations_ms = [one.duration_ms for one in measures if one.duration_ms is not None]
    figures = [f"{name} {median(ms):+z.1f} ms" for name, ms in (("start", delays_ms), ("stroke", durations_ms)) if ms]
    if not differs:
        return "; ".join(["the timing is unchanged", *figures])
    like, count = Counter(one.fault or one.resembles for one in found).most_common(1)[0]
    fault = [f"the difference is like {like}"] if like and 2 * count > len(found) else []
    return "; ".join(["the timing has changed", *figures, *fault])
