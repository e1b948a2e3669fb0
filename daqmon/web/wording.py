"""Text as the page writes it."""

import re

from markupsafe import Markup, escape

from daqmon.base.text import utc


def time_text(time_s: float, timespec: str = "seconds") -> str:
    """Each time names its zone, since a phone shows tables without their headings."""
    return utc(time_s, timespec).replace("T", " ").replace("Z", " UTC")


def with_commands(text: str) -> Markup:
    return Markup(re.sub(r"`(daqmon [^`]*)`", r"<code>\1</code>", str(escape(text))))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
