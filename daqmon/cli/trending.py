"""Show how the measures move over time."""

from __future__ import annotations

from sqlite3 import Connection
from typing import TYPE_CHECKING

import click

from daqmon.base.text import duration, utc
from daqmon.cli import options
from daqmon.cli.output import complain, say, say_json, say_table, simulated_mark

if TYPE_CHECKING:
    from daqmon.archive.verdicts import TrendEntry
    from daqmon_models.measures import Measures


@click.command()
@click.option("--last", type=click.IntRange(1, 1_000), default=30, metavar="N", help="Operations for each sensor.")
@click.option("--kind", type=click.Choice(["opening", "closing"], case_sensitive=False), help="Only these.")
@options.as_json
@options.archive
def trend(db: Connection, last: int, kind: str | None, as_json: bool) -> None:
    """Show delay, duration, level and distance over time.

    Raw figures come first, then the compensated ones that are judged.
    """
    from daqmon.archive import verdicts
    from daqmon.base.errors import DaqmonError
    from daqmon.domain.capture import Kind
    from daqmon.workflows.recompute import latest_model
    from daqmon.workflows.trend import drift_warnings

    model = latest_model(db)
    if model is None:
        raise DaqmonError("there is no baseline to measure against yet; see `daqmon baseline build`")
    for shown in [Kind(kind)] if kind else [Kind.OPENING, Kind.CLOSING]:
        for index, sensor in enumerate(model.sensors):
            part = model.part(index, shown)
            if part is None:
                continue
            entries = verdicts.trend(db, index, kind=shown)[-last:]
            if not as_json:
                say(f"sensor {sensor.name}{simulated_mark(model.simulated)}, {shown}s, changes from the baseline")
                _say_table(entries, part.limits())
                continue
            for entry in entries:
                place = {"id": entry.event_id, "time": utc(entry.time_s), "sensor": sensor.name, "kind": shown}
                say_json({**place, "idle_s": entry.idle_s, "normal": entry.normal, **dict(entry.measures)})
    for warning in drift_warnings(db, model):
        (complain if as_json else say)(f"warning: {warning}")


def _say_table(entries: list[TrendEntry], limits: Measures) -> None:
    from daqmon_models.measures import MEASURES

    def figures(form: str, measures: Measures) -> list[str | None]:
        values = (measure.of(measures) for measure in measured)
        return [None if value is None else form.format(value) for value in values]

    known = [entry.measures for entry in entries] or [limits]
    measured = [measure for measure in MEASURES if any(measure.of(one) is not None for one in known)]
    rows: list[list[object]] = [
        [
            *(entry.event_id, utc(entry.time_s, "seconds"), entry.idle_s and duration(entry.idle_s)),
            *figures("{:+.2f}", entry.measures),
            "" if entry.normal else "fault",
        ]
        for entry in entries
    ]
    rows.append(["boundary", "", "", *figures("±{:.2f}", limits), ""])
    say_table(["event", "time", "idle before", *(measure.heading for measure in measured), ""], rows)
