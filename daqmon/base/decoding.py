"""Text on its way in from files."""

import charset_normalizer

from daqmon.base.errors import DaqmonError

# What Linux, Notepad, Excel and LabVIEW write in Western locales.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def decode(data: bytes) -> str:
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise DaqmonError("not a text file; save it as UTF-8")
    return str(match)
