"""Compare a new baseline's timing with the one before it.

Timing does not depend on the sensor, so a replaced sensor must not hide that the mechanism has changed.
"""

from collections import Counter
from collections.abc import Iterable
from statistics import median

from daqmon.archive import defects, model_versions, pole_verdicts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.stored_models import load_model
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.pole_diagnosis import EarlierParts
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY
from daqmon_models.waveform import Waveform

_MOST_VERSIONS_TRIED = 4  # enough for each of three poles' sensors to have been replaced in turn


def earlier_parts(db: Db, sensors: int, wanted: Iterable[int]) -> EarlierParts:
    """The classifiers that last judged the wanted sensors. Empty for a breaker's first baseline."""
    found: dict[tuple[int, Kind], tuple[int, SensorModel]] = {}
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


def is_overhauled(db: Db, pole: str) -> bool:
    """Whether the pole has not been normal since its last repair, so that its timing may have changed by intent."""
    repair = defects.last_repair(db, pole)
    if repair is None:
        return False
    return not any(pole_verdicts.next_normal_id(db, pole, kind, repair.after_event_id) for kind in LEARNED_KINDS)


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
