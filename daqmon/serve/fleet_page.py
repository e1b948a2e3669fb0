"""The whole fleet on one page, which links to each station's own."""

import threading
import time
from collections.abc import Callable, Sequence
from importlib.resources import files

from flask import Flask, Response, render_template

from daqmon import __version__
from daqmon.base.errors import DaqmonError
from daqmon.outputs.fleet import COMPARED, FleetBreaker, totals
from daqmon.outputs.serve_options import PageHost
from daqmon.serve.process import Address, Supervisor, listen, start_http
from daqmon.web.rendering import secure_app, time_text

_REFRESH_S = 60


def application(survey: Callable[[], list[FleetBreaker]], host_names: Sequence[str]) -> Flask:
    app, turn = secure_app("daqmon.serve", "fleet", host_names), threading.Lock()
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters["utc"] = time_text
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

    return app


def serve(survey: Callable[[], list[FleetBreaker]], page: PageHost, port: int, announce: Callable[[str], None]) -> None:
    supervisor = Supervisor()
    listener, address = listen(Address(page.host, port))
    start_http(supervisor, application(survey, [address.name, *page.host_names]), listener)
    announce(f"serving the fleet at http://{address}/")
    supervisor.wait()
