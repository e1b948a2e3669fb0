"""Universal File Format (UFF): the time records among its data sets 58 and 58b."""

import re
from pathlib import Path
from typing import Any

from daqmon.base.errors import DaqmonError
from daqmon.files.clock import timestamp_s
from daqmon.files.formats.axis import even_rate_hz
from daqmon.files.recording import (
    SECONDS_PER_UNIT,
    Recording,
    Track,
    as_samples,
    check_shape,
    unit_key,
    with_unique_names,
)

_FUNCTION = 58
# A function of unknown type or a time response; against an unknown abscissa or time; real, in either precision.
_TIME_RECORD = {"func_type": (0, 1), "abscissa_spec_data_type": (0, 17), "ord_data_type": (2, 4)}
_EVEN = 1


def read_uff(path: Path) -> Recording:
    """Read each time record of a universal file as a channel."""
    import pyuff  # here, since it comes with an extra

    # Each data set has a delimiter at either end. They are counted first, since pyuff lists them all.
    check_shape(0, len(re.findall(rb"    -1 *[\r\n]", path.read_bytes())) // 2)
    file = pyuff.UFF(str(path))
    tracks: list[tuple[str, Track]] = []
    for number, set_type in enumerate(file.get_set_types()):
        data_set = file.read_sets(number) if set_type == _FUNCTION else {}
        if all(data_set.get(field) in codes for field, codes in _TIME_RECORD.items()):
            tracks.append((f"{len(tracks) + 1}/", _track(data_set)))
    if not tracks:
        raise DaqmonError("it holds no time record in a data set 58")
    return Recording(with_unique_names(tracks), "UFF")


def _text(data_set: dict[str, Any], key: str) -> str:
    text = str(data_set.get(key) or "").strip()
    return "" if text.upper() == "NONE" else text


def _track(data_set: dict[str, Any]) -> Track:
    name = _text(data_set, "id1") or _text(data_set, "rsp_ent_name") or str(data_set["rsp_node"])
    count = data_set["num_pts"]
    if len(data_set["data"]) < count:
        raise DaqmonError(f"channel {name} stops short of the {count} samples that its header states")
    second = SECONDS_PER_UNIT.get(unit_key(_text(data_set, "abscissa_axis_units_lab")), 1.0)
    if data_set["abscissa_spacing"] == _EVEN:
        step_s, start_s = data_set["abscissa_inc"] * second, data_set["abscissa_min"] * second
        rate_hz = float(f"{1 / step_s:.6g}") if step_s > 0 else None
    else:
        times_s = data_set["x"][:count] * second
        rate_hz, start_s = even_rate_hz(times_s), float(times_s[0])
    unit = _text(data_set, "ordinate_axis_units_lab") or None
    stamp = re.search(r"\d+-\w+-\d+ +[\d:.]+", _text(data_set, "id3"))  # as `04-Mar-26 10:11:12`
    time_s = timestamp_s(stamp[0]) if stamp else None
    return Track(name, as_samples(data_set["data"][:count]), unit, rate_hz, start_s, time_s)
