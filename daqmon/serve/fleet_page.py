"""The whole fleet on one page, which links to each station's own."""

import mimetypes
import threading
import time
from collections.abc import Callable, Sequence
from importlib.resources import files

from flask import Flask, Response, render_template
from werkzeug.exceptions import SecurityError

from daqmon import __version__
from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.outputs.fleet import COMPARED, FleetBreaker, totals
from daqmon.outputs.serve_options import PageHost
from daqmon.serve.process import Address, Supervisor, listen, start_http

_REFRESH_S = 60
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src data:",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(survey: Callable[[], list[FleetBreaker]], host_names: Sequence[str]) -> Flask:
    # Windows takes these types from its registry, where they are often wrong. A browser then refuses the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app, turn = Flask(__name__), threading.Lock()
    # Or a web page elsewhere could reach this one through the reader's browser, by DNS rebinding.
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1", "[::1]", *host_names]
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters["utc"] = lambda time_s: utc(time_s, "seconds").replace("T", " ").replace("Z", " UTC")
    app.jinja_env.globals |= {"now": time.time, "version": __version__, "refresh_s": _REFRESH_S, "compared": COMPARED}

    @app.get("/")
    def fleet() -> str:
        with turn:  # so that many readers cannot multiply the load on Prometheus
            breakers = survey()
        return render_template("fleet.html", breakers=breakers, counts=totals(breakers))

    @app.get("/patch.js")
    def patch_script() -> Response:
        """The script that this page shares with a station's."""
        return Response(files("daqmon.web").joinpath("static/patch.js").read_bytes(), mimetype="text/javascript")

    @app.errorhandler(DaqmonError)
    def unknown(error: DaqmonError) -> tuple[str, int]:
        return render_template("fleet.html", problem=str(error)), 503

    @app.errorhandler(SecurityError)
    def foreign_host(_error: SecurityError) -> Response:
        return Response("This host name is not trusted; see `daqmon fleet --allow-host`.\n", 400, mimetype="text/plain")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def serve(survey: Callable[[], list[FleetBreaker]], page: PageHost, port: int, announce: Callable[[str], None]) -> None:
    supervisor = Supervisor()
    listener, address = listen(Address(page.host, port))
    start_http(supervisor, application(survey, [address.name, *page.host_names]), listener)
    announce(f"serving the fleet at http://{address}/")
    supervisor.wait()
