"""Fill the templates, with filters that format times, sentences and commands. Everything put into them is escaped."""

import re
import time
from importlib.resources import files

import jinja2
from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from daqmon import __version__
from daqmon.base.system import shell_word
from daqmon.base.text import counted, duration, utc
from daqmon.status.concerns import Level, StationState
from daqmon.web import findings, plot
from daqmon_models.diagnosis import Grade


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


LEVEL_WORDS = {Level.OK: "OK", Level.WARNING: "Warning", Level.CRITICAL: "Alarm", Level.UNKNOWN: "Unknown"}
GRADE_LEVELS = {
    Grade.GOOD: Level.OK,
    Grade.WATCH: StationState.WATCH.level,
    Grade.DEFECTIVE: StationState.DEFECTIVE.level,
    Grade.UNKNOWN: Level.UNKNOWN,
}
# What an operation's grade means, where it comes with no reason.
GRADE_WORDS = {
    Grade.GOOD: "it shows no fault, and no lasting change together with the operations before it",
    Grade.WATCH: "watch the next operations",
    Grade.DEFECTIVE: "the mechanism needs an inspection",
    Grade.UNKNOWN: "it could not be judged",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_templates.filters |= {
    "utc": time_text,
    "duration": duration,
    "counted": counted,
    "sentence": sentence,
    "with_commands": with_commands,
    "drawing": plot.draw,
    "chart": plot.chart,
}
_templates.globals |= {
    "version": __version__,
    "Level": Level,
    "State": StationState,
    "MONITOR_WORDS": LEVEL_WORDS | {Level.CRITICAL: "Failed"},
    "LEVEL_WORDS": LEVEL_WORDS,
    "GRADE_LEVELS": GRADE_LEVELS,
    "GRADE_WORDS": GRADE_WORDS,
    "now": time.time,
    "daemon_alive": False,  # a report cannot know; a page says for itself
    "findings": findings,
    "SVG_SIDE": plot.SIDE,
    "stylesheet": Markup(files(__package__).joinpath("static/style.css").read_text(encoding="utf-8")),
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)
