"""Fill the templates, in which everything is escaped, and set up a Flask app that is safe to serve them."""

import mimetypes
import re
import time
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from flask import Flask, Response
from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape
from werkzeug.exceptions import SecurityError

from daqmon import __version__
from daqmon.base.system import shell_word
from daqmon.base.text import counted, duration, utc
from daqmon.status.concerns import Level, StationState
from daqmon.web import badges, plot
from daqmon_models.diagnosis import Grade

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # plotly adds <style> elements, which can load nothing under this policy
    "style-src-attr 'none'",
    "connect-src 'self'",
    "img-src data:",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)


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
    "badges": badges,
    "svg": plot,
    "stylesheet": Markup(files(__package__).joinpath("static/style.css").read_text(encoding="utf-8")),
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)


def secure_app(package: str, command: str, host_names: Sequence[str]) -> Flask:
    """An app that serves a package's `static` folder, answers only to these hosts, and sets the security headers."""
    # Windows takes these types from its registry, where they are often wrong. A browser then refuses the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = Flask(package, static_folder=str(files(package) / "static"))
    # Or a web page elsewhere could reach this one through the reader's browser, by DNS rebinding.
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1", "[::1]", *host_names]

    @app.errorhandler(SecurityError)
    def foreign_host(_error: SecurityError) -> Response:
        refusal = f"This host name is not trusted; see `daqmon {command} --allow-host`.\n"
        return Response(refusal, 400, mimetype="text/plain")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = "; ".join(_POLICY)
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Daqmon-Version"] = __version__  # by which page.js tells its own answers from a proxy's
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app
