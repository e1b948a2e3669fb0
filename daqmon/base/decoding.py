"""Text on its way in from files."""

import charset_normalizer

from daqmon.base.errors import DaqmonError

# What Linux, Notepad, Excel, LabVIEW and fault recorders write, the likeliest first.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251", "gbk"]


def decode(data: bytes) -> str:
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    if not readings:
        raise DaqmonError("not a text file; save it as UTF-8")
    return str(min(readings, key=_unlikeliness))


def _unlikeliness(reading: charset_normalizer.CharsetMatch) -> tuple[bool, float, int]:
    """The library's own order goes by language, of which an instrument's file has too little."""
    is_utf_8 = reading.encoding == "utf_8" and reading.multi_byte_usage > 0  # which does not happen by chance
    return not is_utf_8, reading.chaos, _ENCODINGS.index(reading.encoding)
