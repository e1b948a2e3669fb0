"""The `ack`, `repair`, `maintenance` and `label` commands. Each action goes into the audit trail."""

import sys
from collections.abc import Iterator
from sqlite3 import Connection

import click

from daqmon.base.options import Number
from daqmon.base.text import counted, utc
from daqmon.cli import options
from daqmon.cli.options import ID
from daqmon.cli.output import echo


@click.command()
@click.argument("event_ids", metavar="[EVENT]...", type=ID, nargs=-1)
@click.option("--alarm", "alarm_ids", type=ID, metavar="ID", multiple=True, help="One alarm, by its own id.")
@options.author
@options.note
@options.change
def ack(
    db: Connection, event_ids: tuple[int, ...], alarm_ids: tuple[int, ...], author: str, note: str
) -> Iterator[str]:
    """Acknowledge breaker alarms.

    It closes those of the given events. With none given, it closes all but a failure to move, which must be named.
    """
    from daqmon.archive import alarms
    from daqmon.condition.record import breaker_condition
    from daqmon_models.diagnosis import Grade

    closed = alarms.acknowledge(db, event_ids, author, note, alarm_ids)
    yield from (f"acknowledged {alarm.subject}: {alarm.message}" for alarm in closed)
    left = [] if event_ids or alarm_ids else alarms.list_open(db, "breaker", -1)
    for alarm in left:
        yield f"left open until `daqmon ack {alarm.event_id or f'--alarm {alarm.id}'}`: {alarm.message}"
    if not (closed or left):
        yield "there is no open breaker alarm; a monitor alarm ends when its cause does"
    if (condition := breaker_condition(db)).grade is Grade.DEFECTIVE:
        yield f"the breaker stays defective until `daqmon repair`, or a label that clears it: {condition.reason}"


@click.command()
@click.option("--note", required=True, help="What was done.")
@click.option("--sensor", "sensor_names", metavar="NAME", multiple=True, help="The pole; by default, all of them.")
@options.author
@options.change
def repair(db: Connection, note: str, sensor_names: tuple[str, ...], author: str) -> Iterator[str]:
    """Record that the breaker has been repaired.

    This ends its defects and lasting changes, lists them, and starts its trend afresh. Its condition is then
    `watch`, until a normal operation of each kind that was affected.
    """
    from daqmon.archive import alarms
    from daqmon.condition.actions import record_repair
    from daqmon.condition.record import breaker_condition

    for reason in record_repair(db, author, note, sensor_names):
        yield f"ended on pole {reason.pole or 'unknown'}: {reason.words}"
    yield f"the repair is recorded; condition: {breaker_condition(db)}"
    if still_open := alarms.open_counts(db).total():
        yield f"{counted(still_open, 'alarm')} still open; see `daqmon ack`"


@click.group()
def maintenance() -> None:
    """Wake nobody for the crew's operations, except for a failure to move. Faults are still defects."""


@maintenance.command()
@click.option("--hours", type=Number(0, 72, min_open=True), default=8.0, help="When it ends by itself.")
@options.author
@options.note
@options.change
def start(db: Connection, hours: float, author: str, note: str) -> Iterator[str]:
    """Turn maintenance mode on."""
    from daqmon.condition.actions import start_maintenance

    yield f"in maintenance until {utc(start_maintenance(db, hours, author, note), 'seconds')}"


@maintenance.command()
@options.author
@options.change
def stop(db: Connection, author: str) -> Iterator[str]:
    """End maintenance mode early."""
    from daqmon.condition.actions import end_maintenance, maintenance_summary

    summary = maintenance_summary(db)
    alarm = end_maintenance(db, author)
    yield "maintenance is over, and alarms latch again"
    yield from summary
    if alarm:
        yield f"alarm for {alarm.subject}: {alarm.message}"


@click.command()
@click.argument("event_ids", metavar="EVENT...", type=ID, nargs=-1, required=True)
@click.argument("text", metavar="LABEL")
@click.option(
    "--sensor", "sensor_names", metavar="NAME", multiple=True, help="The pole; by default, the abnormal ones."
)
@options.new_fault
@click.option("--ack", "closing_alarms", is_flag=True, help="Acknowledge these events' alarms too.")
@options.author
@click.option("--note", default="", help="What was found and done. It is the advice when the fault comes again.")
@options.writable_archive
def label(
    db: Connection,
    event_ids: tuple[int, ...],
    text: str,
    sensor_names: tuple[str, ...],
    is_new: bool,
    closing_alarms: bool,
    author: str,
    note: str,
) -> None:
    """Record what inspection found.

    LABEL is healthy, sensor_problem, test, undetermined, or a fault's name. Each pole's latest label counts.
    """
    from daqmon.archive import alarms, labels
    from daqmon.archive.database import transaction
    from daqmon.condition.actions import checked_label, label_events
    from daqmon.condition.learning import why_nothing_is_learned
    from daqmon.condition.record import breaker_condition
    from daqmon.domain.label import is_fault
    from daqmon_models.settings import HEALTHY

    if text.isdecimal():
        raise click.UsageError("the label is missing; give it after the events")
    with transaction(db):
        before = breaker_condition(db)
        known, given = labels.fault_codes(db), checked_label(db, text, is_new)
        labelled = label_events(db, event_ids, given, author, note, sensor_names)
    if is_fault(given) and given not in known:
        echo(f"{given} is a new fault's name")
    for words in dict.fromkeys(event.label_text for event in labelled):
        ids = ", ".join(str(event.id) for event in labelled if event.label_text == words)
        echo(f"labelled event {ids} as {words}" + ("; `daqmon retrain` takes it up" if is_fault(given) else ""))
    for event in labelled:
        for pole, why in why_nothing_is_learned(db, event).items():
            where = f" on {pole}" if len(event.poles) > 1 else ""
            echo(f"event {event.id}{where} is not learned: {why}")
        if event.kind == "close_open" and is_fault(given):
            echo(f"event {event.id} is a close-open, which a closing partly covers, so it cannot serve as an example")

    if (after := breaker_condition(db)).grade is not before.grade:
        echo(f"condition: {after}")

    alarmed = [e.id for e in labelled if any(alarm.closed_s is None for alarm in alarms.of_event(db, e.id))]
    listed = " ".join(map(str, alarmed))
    if alarmed and given == HEALTHY and not closing_alarms:
        if sys.stdin.isatty():
            closing_alarms = click.confirm(f"Close the open alarm of event {listed} too?", err=True)
        if not closing_alarms:
            echo(f"its alarm is still open; `daqmon ack {listed}` closes it")
    if alarmed and closing_alarms:
        with transaction(db):
            closed = alarms.acknowledge(db, alarmed, author, note or f"labelled {text}")
        for alarm in closed:
            echo(f"acknowledged {alarm.subject}: {alarm.message}")
