"""The `fleet` command."""

import click

from daqmon.cli import options
from daqmon.cli.options import PORT
from daqmon.cli.output import echo, echo_json, echo_table, simulated_mark


@click.command()
@click.option(
    "--prometheus",
    "url",
    required=True,
    envvar="DAQMON_PROMETHEUS",
    metavar="URL",
    help="The Prometheus that scrapes the stations. Put one with a password in DAQMON_PROMETHEUS.",
)
@click.option(
    "--remember-days",
    type=click.IntRange(0, 3_650),
    default=14,
    metavar="N",
    help="How long to go on listing a station that Prometheus no longer scrapes.",
)
@options.as_json
@click.option("--port", type=PORT, metavar="N", help="Serve the list here as a page.")
@options.page_host
def fleet(
    url: str, remember_days: int, as_json: bool, port: int | None, host: str, host_names: tuple[str, ...]
) -> None:
    """List every breaker that a Prometheus watches, worst first."""
    from daqmon.outputs.fleet.breakers import COMPARED
    from daqmon.outputs.fleet.prometheus import Prometheus
    from daqmon.outputs.fleet.survey import survey

    if as_json and port is not None:
        raise click.UsageError("--port serves a page, so it cannot go with --json")
    prometheus = Prometheus(url)
    if port is not None:
        from daqmon.serve import fleet_page
        from daqmon.serve.sockets import Address

        fleet_page.serve(lambda: survey(prometheus, remember_days), Address(host, port), host_names, echo)
        return
    breakers = survey(prometheus, remember_days)
    if as_json:
        for breaker in breakers:
            echo_json(breaker.public())
        return
    drifts = [f"{measure.heading} (sisters)" for measure in COMPARED]
    rows = (
        [
            one.name + simulated_mark(one.simulated),
            one.summary,
            one.condition,
            one.limit_reached,
            one.design,
            *(one.drifts.get(measure) for measure in COMPARED),
            one.page,
            one.reason,
        ]
        for one in breakers
    )
    echo_table(["breaker", "state", "condition", "limit reached", "design", *drifts, "page", "reason"], rows)
