"""Fill the templates. Everything put into them is escaped."""

import time
from importlib.resources import files

import jinja2
from markupsafe import Markup

from daqmon import __version__
from daqmon.base.text import counted, duration
from daqmon.status.concerns import Level, StationState
from daqmon.web import charts, findings, svg
from daqmon.web.wording import sentence, time_text, with_commands
from daqmon_models.diagnosis import Grade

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
    "drawing": svg.draw,
    "chart": charts.chart,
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
    "SVG_SIDE": svg.SIDE,
    "stylesheet": Markup(files(__package__).joinpath("static/style.css").read_text(encoding="utf-8")),
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)
