"""Template filters that format times, sentences and commands."""

import re

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from daqmon.base.system import shell_word
from daqmon.base.text import utc


def time_text(time_s: float, timespec: str = "seconds") -> str:
    """A time in UTC. Each names its zone, since a phone shows tables without their headings."""
    return utc(time_s, timespec).replace("T", " ").replace("Z", " UTC")


@pass_context
def with_commands(context: Context, text: str) -> Markup:
    """The text, with each command between backticks as code. In the demo, each names the demo's state directory."""
    demo_dir = context.get("demo_dir")
    option = escape(f" --state-dir {shell_word(str(demo_dir))}" if demo_dir else "")
    return Markup(re.sub(r"`(daqmon [^`]*)`", lambda found: f"<code>{found[1]}{option}</code>", str(escape(text))))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
