"""Decode a text file's bytes."""

import charset_normalizer

from daqmon.base.errors import DaqmonError

# What Linux, Notepad, Excel, LabVIEW and fault recorders write. GB 2312 is GBK's everyday Chinese;
# the rest of GBK would also fit Western text, such as `µs`.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251", "gb2312"]
# Only the head is examined: an instrument's text is there, and the numbers below say nothing of the encoding.
_HEAD_BYTES = 256


def decode(data: bytes) -> str:
    """Decode text in whichever supported encoding fits it. Raises `DaqmonError` if none does."""
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=_HEAD_BYTES, threshold=1.0, cp_isolation=_ENCODINGS
    ).best()
    if match is None:
        raise DaqmonError("not a text file; save it as UTF-8")
    return str(match)
