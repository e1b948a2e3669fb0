"""Fill the templates. Everything put into them is escaped."""

import time
from functools import partial
from importlib.resources import files

import jinja2
from markupsafe import Markup

from daqmon import __version__
from daqmon.base.text import duration, utc
from daqmon.status.health import Level
from daqmon.web import plot

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters |= {
    "utc": lambda time_s: utc(time_s, "seconds").replace("T", " ").removesuffix("Z"),
    "exact_utc": partial(utc, timespec="milliseconds"),
    "duration": duration,
}
_templates.globals |= {
    "version": __version__,
    "Level": Level,
    "now": time.time,
    "PLOT_WIDTH": plot.WIDTH,
    "PLOT_HEIGHT": plot.HEIGHT,
    "stylesheet": Markup(files(__package__).joinpath("static/style.css").read_text(encoding="utf-8")),
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)
