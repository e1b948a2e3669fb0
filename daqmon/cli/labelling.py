"""The `label` command."""

import sys
from pathlib import Path

import click

from daqmon.cli import options
from daqmon.cli.options import ID
from daqmon.cli.output import echo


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
@options.state
def label(
    state_dir: Path,
    event_ids: tuple[int, ...],
    text: str,
    sensor_names: tuple[str, ...],
    is_new: bool,
    closing_alarms: bool,
    author: str,
    note: str,
) -> None:
    """Record what inspection found.

    LABEL is healthy, sensor_problem, undetermined, or a fault's name. Each pole's latest label counts.
    """
    from daqmon.archive import alarms, labels
    from daqmon.archive.database import transaction
    from daqmon.domain.label import is_fault
    from daqmon.status.condition import breaker_condition
    from daqmon.workflows.labelling import checked_label, label_events
    from daqmon.workflows.migrating import opened_for_change
    from daqmon_models.settings import HEALTHY

    if text.isdecimal():
        raise click.UsageError("the label is missing; give it after the events")
    with opened_for_change(state_dir) as db:
        with transaction(db):
            before = breaker_condition(db)
            known, given = labels.fault_codes(db), checked_label(db, text, is_new)
            labelled = label_events(db, event_ids, given, author, note, sensor_names)
        if is_fault(given) and given not in known:
            echo(f"{given} is a new fault's name")
        for words in dict.fromkeys(event.label_text for event in labelled):
            ids = ", ".join(str(event.id) for event in labelled if event.label_text == words)
            echo(f"labelled event {ids} as {words}; `daqmon retrain` takes labels up")
        for event in labelled:
            if event.kind == "close_open" and is_fault(given):
                echo(
                    f"event {event.id} is a close-open, which a closing partly covers, so it cannot serve as an example"
                )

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
