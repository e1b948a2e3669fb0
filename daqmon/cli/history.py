"""The commands that read the present state and the archive, and those that report on them."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING

import click

from daqmon.base.disk import write_text
from daqmon.base.errors import DaqmonError
from daqmon.base.options import any_case
from daqmon.base.text import duration, utc
from daqmon.cli import options
from daqmon.cli.options import ID
from daqmon.cli.output import echo, echo_error, echo_json, echo_table, simulated_mark
from daqmon.files.read_options import KIND

if TYPE_CHECKING:
    from daqmon.archive.history_queries import Measured
    from daqmon.domain.event import Event
    from daqmon_models.measures import Measures


def event_line(event: Event) -> str:
    marks = "".join(f"[{mark}] " for mark in event.marks)
    labelled = f" (labelled {event.label_text})" if event.label else ""
    kind = f"{event.kind.replace('_', '-')} " if event.kind in ("closing", "close_open") else ""
    if event.sequence and event.sequence.step.continues:
        marks += f"[{event.sequence.step.name}] "
    return f"{event.id:>5}  {utc(event.time_s)}  {marks}{kind}{event.assessment.summary}{labelled}"


@click.command()
@options.as_json
@options.state
def status(state_dir: Path, as_json: bool) -> None:
    """Show the breaker's state and the monitor's.

    Exits as Nagios expects: 0 OK, 1 warning, 2 critical, 3 unknown.
    """
    from daqmon.status.health import check

    state_dir.stat()  # a folder that is not there is a mistake, not a dead daemon
    health = check(state_dir)
    if as_json:
        echo_json(health.public())
        raise SystemExit(int(health.level))
    name = health.breaker + simulated_mark(health.simulated)
    headline = f"{health.level.name}: {name}: {health.breaker_state.words}; monitor: {health.monitor_state.words}"
    echo(headline.replace("|", "/"))  # Nagios takes whatever follows a bar for performance data
    echo(f"condition       {health.condition}")
    for pole in health.condition.poles if len(health.condition.poles) > 1 else []:
        echo(f"pole            {pole.name}: {pole}")
    for concern in health.concerns:
        echo(f"concern         {concern}")
    echo(f"armed           {'yes' if health.armed else 'no'}")
    if health.daemon_status:
        echo(f"model           {health.daemon_status.model_status}")
        for sensor in health.daemon_status.sensors if health.alive else []:
            echo(f"sensor          {sensor.name}: {sensor.summary}")
    for line in health.experience_lines:
        echo(f"experience      {line}")
    echo(f"last operation  {event_line(health.last).lstrip() if health.last else 'none'}")
    if health.last and health.last_opening and health.last_opening.id != health.last.id:
        echo(f"last opening    {event_line(health.last_opening).lstrip()}")
    echo(f"blind           {duration(health.blind_s)} in the last 30 days")
    for alarm in (*health.breaker_alarms, *health.monitor_alarms):
        event = f"event {alarm.event_id}: " if alarm.event_id else ""
        echo(f"{alarm.kind} alarm   {utc(alarm.raised_s, 'seconds')}  {event}{alarm.message}")
    raise SystemExit(int(health.level))


@click.command()
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N.")
@click.option("--verdict", type=any_case("normal", "known_fault", "new_fault", "unassessed"))
@options.period
@click.option("--vibration", is_flag=True, help="The events with no command: unwired closings, manual trips, knocks.")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@options.archive
def events(
    db: Connection,
    last: int | None,
    verdict: str | None,
    since_s: float | None,
    until_s: float | None,
    vibration: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """List the archived events that had a command, oldest first."""
    from daqmon.archive.events import ALL_TIME, Filter, Period, every, latest
    from daqmon.files.export import write_events_csv

    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    period = Period(ALL_TIME.since_s if since_s is None else since_s, ALL_TIME.until_s if until_s is None else until_s)
    only = Filter(commanded=not vibration, verdict=verdict, period=period)
    found = reversed(latest(db, last, only)) if last else every(db, only)
    if as_csv:
        write_events_csv(found, sys.stdout)
        return
    for event in found:
        if as_json:
            echo_json(event.public())
        else:
            echo(event_line(event))


@click.command()
@click.argument("event_id", metavar="EVENT", type=ID)
@options.archive
def show(db: Connection, event_id: int) -> None:
    """Show one event's evidence, decisions and labels."""
    from daqmon.archive import alarms, events, labels
    from daqmon.commissioning.similarity import most_similar

    event = events.get(db, event_id)
    echo(event_line(event).lstrip())
    for name, value in event.facts().items():
        echo(f"{name}: {value}")
    for sensor, diagnosis in event.assessment.channels.items():
        echo(f"sensor {sensor}: {diagnosis.answer}")
        for line in filter(None, [diagnosis.reason, *diagnosis.evidence, *map(str, diagnosis.layers)]):
            echo(f"  {line}")
    if event.assessment.advice:
        echo(f"advice: {event.assessment.advice}")
    for alarm in alarms.of_event(db, event_id):
        closed = f"acknowledged by {alarm.closed_by} at {utc(alarm.closed_s, 'seconds')}" if alarm.closed_s else "open"
        echo(f"{alarm.key} alarm: {closed}  {alarm.note}".rstrip())
    for label in labels.history(db, event_id):
        when = utc(label.time_s, "seconds")
        echo(f"labelled {event.with_poles(label)} by {label.author} at {when}  {label.note}".rstrip())
    for other, apart in most_similar(db, event):
        echo(f"similar: event {other.id}, {other.label or other.assessment.answer}, separation {apart:.2f}")


@click.command()
@options.archive
def groups(db: Connection) -> None:
    """Group the unlabelled new_fault events that look alike."""
    from daqmon.commissioning.similarity import new_fault_groups

    found = new_fault_groups(db)
    for number, group in enumerate(found, 1):
        echo(f"group {number}: events {' '.join(str(event.id) for event in group)}")
        echo(f"  latest: {group[-1].assessment.summary}")
    if not found:
        echo("there is no unlabelled new_fault event")


@click.command()
@options.as_json
@options.archive
def audit(db: Connection, as_json: bool) -> None:
    """List who did what, and when."""
    from daqmon.archive.audit import entries

    if as_json:
        for entry in entries(db):
            echo_json({"time": utc(entry.time_s), **asdict(entry)})
    else:
        rows = ([utc(entry.time_s, "seconds"), entry.author, entry.action, entry.detail] for entry in entries(db))
        echo_table(["time", "by", "action", "detail"], rows)


@click.command()
@click.argument("event_ids", metavar="EVENT...", type=ID, nargs=-1, required=True)
@click.option("--model", "version", type=ID, metavar="VERSION", help="Another model than the one that judged it.")
@options.archive
def recompute(db: Connection, event_ids: tuple[int, ...], version: int | None) -> None:
    """Work past verdicts out again from what is stored.

    Nothing is changed. Exits 1 if any comes out differently.
    """
    from daqmon.commissioning.stored_models import recomputed

    differs = False
    for event, again in recomputed(db, event_ids, version):
        was, now = event.assessment.answer, again.answer
        if event.assessment.expectation.conclusion:  # earlier releases stored too little to redo the findings
            was = " and ".join([was, *(finding.key for finding in event.assessment.findings)])
            now = " and ".join([now, *(finding.key for finding in again.findings)])
        grade, new_grade = event.assessment.public()["grade"], again.public()["grade"]
        if event.assessment.expectation.archive and grade != new_grade:
            was, now = f"{was}, graded {grade}", f"{now}, graded {new_grade}"
        same = was == now
        echo(f"event {event.id}: {'same' if same else f'was {was}, now'}: {again.summary}")
        differs |= not same
    raise SystemExit(int(differs))


@click.command()
@click.option("--last", type=click.IntRange(1, 1_000), default=30, metavar="N", help="Operations for each sensor.")
@click.option("--kind", type=KIND, help="Only these.")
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
    trends = [one for one in trends if kind in (None, one.kind)]
    if as_json and outlook_only:
        for fields in (fields for one in trends for fields in one.public()):
            echo_json(fields)
    elif as_json:
        for one in trends:
            for entry in one.operations[-last:]:
                place = {"id": entry.event_id, "time": utc(entry.time_s), "sensor": one.name}
                facts = {"kind": one.kind, "baseline": entry.baseline_id, "idle_s": entry.idle_s}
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
            echo(f"sensor {one.name}{mark}, {one.kind}s, changes from the baseline")
            _echo_table(one.operations[-last:], one.limits)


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
