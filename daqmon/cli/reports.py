"""The `report` and `trend` commands."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from daqmon.base.durable import write_text
from daqmon.base.errors import DaqmonError
from daqmon.base.text import duration, utc
from daqmon.cli import options
from daqmon.cli.options import ID
from daqmon.cli.output import echo, echo_error, echo_json, echo_table, simulated_mark

if TYPE_CHECKING:
    from daqmon.archive.history_queries import Measured
    from daqmon_models.measures import Measures


@click.command()
@click.option("--last", type=click.IntRange(1, 1_000), default=30, metavar="N", help="Operations for each sensor.")
@click.option("--kind", type=options.KIND, help="Only these.")
@click.option("--outlook", "outlook_only", is_flag=True, help="Give the outlook alone, with no list of operations.")
@options.as_json
@options.state
def trend(state_dir: Path, last: int, kind: str | None, outlook_only: bool, as_json: bool) -> None:
    """Show whether the breaker is getting worse, and how soon.

    The outlook comes first: a measure's rate, and the 80% range of when it will reach its limit. Each operation's
    measures follow: the raw figures, and then the compensated ones that are judged.
    """
    from daqmon.status.archive_reader import ArchiveReader
    from daqmon.status.trend import breaker_trends

    source = ArchiveReader(state_dir, "read")
    trends = breaker_trends(source)
    if not trends:
        raise DaqmonError("there is no baseline to measure against yet; see `daqmon baseline build`")
    trends = [one for one in trends if kind in (None, one.history.kind)]
    if as_json and outlook_only:
        for fields in (fields for one in trends for fields in one.public()):
            echo_json(fields)
    elif as_json:
        for one in trends:
            for entry in one.history.operations[-last:]:
                place = {"id": entry.event_id, "time": utc(entry.time_s), "sensor": one.history.name}
                facts = {"kind": one.history.kind, "baseline": entry.baseline_id, "idle_s": entry.idle_s}
                echo_json({**place, **facts, "normal": entry.normal, **dict(entry.measures)})
            for outlook in filter(one.is_drifting, one.outlooks):
                echo_error(f"warning: {one.describe(outlook)}")
    else:
        health = source.health()
        mark = simulated_mark(health.simulated)
        echo(f"{health.breaker}{mark}: {health.condition}")
        for line in (line for one in trends for line in one.lines()):
            echo(line)
        for one in [] if outlook_only else trends:
            echo()
            echo(f"sensor {one.history.name}{mark}, {one.history.kind}s, changes from the baseline")
            _echo_table(one.history.operations[-last:], one.limits)


def _echo_table(entries: list[Measured], limits: Measures) -> None:
    from daqmon_models.measures import MEASURES

    def figures(form: str, measures: Measures) -> list[str | None]:
        values = (measure.of(measures) for measure in measured)
        return [None if value is None else form.format(value) for value in values]

    known = [entry.measures for entry in entries] or [limits]
    measured = [measure for measure in MEASURES if any(measure.of(one) is not None for one in known)]
    rows: list[list[object]] = []
    for before, entry in zip([None, *entries], entries, strict=False):
        marks = [] if entry.normal else ["fault"]
        if before and before.baseline_id != entry.baseline_id:
            marks.append(f"baseline {entry.baseline_id} begins")
        when = [utc(entry.time_s, "seconds"), entry.idle_s and duration(entry.idle_s)]
        rows.append([entry.event_id, *when, *figures("{:+.2f}", entry.measures), ", ".join(marks)])
    rows.append(["boundary", "", "", *figures("±{:.2f}", limits), ""])
    echo_table(["event", "time", "idle before", *(measure.heading for measure in measured), ""], rows)


@click.command()
@options.out_file("The HTML file to write.")
@click.option("--event", "event_id", type=ID, metavar="EVENT", help="Report this operation.")
@click.option("--model", "version", type=ID, metavar="VERSION", help="Or the commissioning of this model.")
@options.period
@options.state
def report(
    state_dir: Path, out: Path, event_id: int | None, version: int | None, since_s: float | None, until_s: float | None
) -> None:
    """Write a printable, self-contained HTML report.

    It covers an operation, a commissioning, or else a period, which is all time by default.
    """
    if sum(map(bool, [event_id, version, since_s or until_s])) > 1:
        raise click.UsageError("give --event, --model or a period, not several")
    from daqmon.status.archive_reader import ArchiveReader
    from daqmon.web import reports

    source = ArchiveReader(state_dir, "read")
    if event_id:
        write_text(out, reports.operation_report(source, event_id))
    elif version:
        write_text(out, reports.commissioning_report(source, version))
    else:
        write_text(out, reports.period_report(source, since_s, until_s))
    echo(f"wrote {out}")
