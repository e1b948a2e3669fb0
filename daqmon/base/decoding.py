"""Text on its way in from files."""

import charset_normalizer

from daqmon.base.errors import DaqmonError

# What Linux, Notepad, Excel, LabVIEW and fault recorders write. GB 2312 is GBK's everyday Chinese;
# the rest of GBK would also fit Western text, such as `µs`.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251", "gb2312"]
# An instrument's few words are at the top of its file, and the numbers below would drown them.
_HEAD_BYTES = 256


def decode(data: bytes) -> str:
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=_HEAD_BYTES, threshold=1.0, cp_isolation=_ENCODINGS
    ).best()
    if match is None:
        raise DaqmonError("not a text file; save it as UTF-8")
    return str(match)
