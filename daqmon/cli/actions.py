"""The `ack`, `repair` and `maintenance` commands. Each action goes into the audit trail."""

from collections.abc import Iterator
from sqlite3 import Connection

import click

from daqmon.base.text import utc
from daqmon.cli import options
from daqmon.cli.options import ID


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
    from daqmon.status.condition import Grade, breaker_condition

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

    This ends its defects and drifts, and starts its trend afresh. Its condition is then `watch`, until a normal
    operation of each kind that was affected.
    """
    from daqmon.archive import alarms
    from daqmon.base.text import counted
    from daqmon.status.condition import breaker_condition
    from daqmon.workflows.repairing import record_repair

    record_repair(db, author, note, sensor_names)
    yield f"the repair is recorded; condition: {breaker_condition(db)}"
    if still_open := alarms.open_counts(db).total():
        yield f"{counted(still_open, 'alarm')} still open; see `daqmon ack`"


@click.group()
def maintenance() -> None:
    """Mark test operations, and latch only the faults of the first and the last."""


@maintenance.command()
@click.option("--hours", type=options.Number(0, 72, min_open=True), default=8.0, help="When it ends by itself.")
@options.author
@options.note
@options.change
def start(db: Connection, hours: float, author: str, note: str) -> Iterator[str]:
    """Turn maintenance mode on."""
    from daqmon.archive import maintenance

    yield f"in maintenance until {utc(maintenance.start(db, hours, author, note), 'seconds')}"


@maintenance.command()
@options.author
@options.change
def stop(db: Connection, author: str) -> Iterator[str]:
    """End maintenance mode early."""
    from daqmon.workflows.maintenance_mode import end_maintenance, maintenance_summary

    summary = maintenance_summary(db)
    latched = end_maintenance(db, author)
    yield "maintenance is over, and alarms latch again"
    yield from summary
    yield from (f"alarm for {alarm.subject}: {alarm.message}" for alarm in latched)
