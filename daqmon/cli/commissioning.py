"""The `baseline`, `retrain` and `model` commands."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING

import click

from daqmon.base.disk import write_text
from daqmon.base.text import utc
from daqmon.cli import options
from daqmon.cli.options import ID, PATH
from daqmon.cli.output import echo, echo_confusion, echo_table, echo_training_remarks, simulated_mark

if TYPE_CHECKING:
    from daqmon.config import Config
    from daqmon_models.settings import Settings


def _echo_review(db: Connection, version: int) -> None:
    from daqmon.archive import model_versions
    from daqmon.condition.approval import changes_to_accept

    stored = model_versions.get(db, version)
    review = stored.review
    echo(f"model {version}{simulated_mark(review.simulated)}: {review.summary}")
    for sensor in review.sensors:
        echo(sensor.heading)
        for name, value in sensor.facts().items():
            echo(f"  {name}: {value}")
    for line in review.against_earlier:
        echo(line)
    echo_training_remarks(review.left_out, review.notes)
    if review.held_out:
        echo("each record, judged by a model trained without it:")
        echo_confusion(review.held_out)
    if review.previewed:
        echo(f"{len(review.changes)} of {review.previewed} past verdicts would change")
    for change in review.changes:
        echo(f"  event {change.event_id}: {change.before} -> {change.after}")
    if stored.approved_by:
        echo(f"approved by {stored.approved_by}")
    elif reasons := changes_to_accept(db, version):
        echo(f"it may take a fault as healthy, since {', and '.join(reasons)}")
        echo(f"to approve it: daqmon model approve {version} --by NAME --accept-change")
    else:
        echo(f"to approve it: daqmon model approve {version} --by NAME")


@click.group()
def baseline() -> None:
    """Learn what healthy is, or start learning again."""


@baseline.command()
@click.option("--from", "first_id", type=ID, default=1, metavar="EVENT", help="The first event to take.")
@click.option("--to", "last_id", type=ID, metavar="EVENT", help="The last event to take.")
@options.method
@options.author
@options.writable_archive
def build(db: Connection, config: Config, first_id: int, last_id: int | None, method: str | None, author: str) -> None:
    """Build a model from archived operations, for approval. It needs 5 healthy ones, and 10 are advised."""
    from daqmon.commissioning.build import build_baseline
    from daqmon.config import overridden

    settings = overridden(config.model, method=method)
    _echo_review(db, build_baseline(db, settings, config.limits.pole_spread_ms, author, first_id, last_id))


@baseline.command()
@click.option("--reason", required=True, help="Such as an overhaul or a replaced sensor.")
@click.option(
    "--sensor", "sensor_names", metavar="NAME", multiple=True, help="Only this one; the others go on judging."
)
@options.author
@options.change
def new(db: Connection, reason: str, sensor_names: tuple[str, ...], author: str) -> Iterator[str]:
    """Retire the model and start learning again, keeping the history and the known faults."""
    from daqmon.commissioning.build import begin_baseline

    baseline_id, version = begin_baseline(db, author, reason, sensor_names)
    if version:
        yield f"baseline {baseline_id} has begun for {', '.join(sensor_names)}; model {version} judges the other poles"
    else:
        yield f"baseline {baseline_id} has begun; nothing is assessed until a model is approved"


@click.command()
@click.option("--sister", "sisters", type=PATH, metavar="MODEL", multiple=True, help="Take its faults too.")
@options.method
@options.author
@options.writable_archive
def retrain(db: Connection, config: Config, sisters: tuple[Path, ...], method: str | None, author: str) -> None:
    """Build a model that knows the latest labels, for approval.

    It keeps the active model's settings, apart from those that the configuration states. A sister is another
    breaker of the same design, and its model file comes from `daqmon model save`.
    """
    from daqmon.commissioning import build
    from daqmon.config import overridden

    def settings(old: Settings) -> Settings:
        stated = config.model.model_dump(exclude_unset=True)
        return overridden(old.model_copy(update=stated), method=method)

    _echo_review(db, build.retrain(db, settings, config.limits.pole_spread_ms, author, sisters))


@click.group()
def model() -> None:
    """List, approve, activate and roll back models."""


@model.command("list")
@options.archive
def list_(db: Connection) -> None:
    """List every version."""
    from daqmon.archive import model_versions

    active = model_versions.active(db)
    rows = []
    for one in model_versions.every(db):
        mark, made = "active" if one.version == active else "", utc(one.time_s, "seconds")
        rows.append([one.version, mark, made, one.baseline_id, one.approved_by, one.review.summary])
    echo_table(["version", "", "made", "baseline", "approved by", "summary"], rows)


@model.command()
@click.argument("version", type=ID)
@options.archive
def show(db: Connection, version: int) -> None:
    """Show a version's review again."""
    _echo_review(db, version)


@model.command()
@click.argument("version", type=ID)
@click.option("--by", "author", metavar="NAME", required=True, help="The person who answers for it.")
@click.option(
    "--accept-change", is_flag=True, help="Take the breaker as it is for healthy, and give its timing a new zero."
)
@options.note
@options.change
def approve(db: Connection, version: int, author: str, accept_change: bool, note: str) -> Iterator[str]:
    """Approve a version and put it in force."""
    from daqmon.commissioning import review

    review.approve(db, version, author, note, accept_change)
    yield f"model {version} is approved by {author}, and judges from the next operation on"


@model.command()
@click.argument("version", type=ID)
@options.author
@options.change
def activate(db: Connection, version: int, author: str) -> Iterator[str]:
    """Put an approved version in force."""
    from daqmon.archive import model_versions

    model_versions.activate(db, version, author)
    yield f"model {version} judges from the next operation on"


@model.command()
@options.author
@options.note
@options.change
def rollback(db: Connection, author: str, note: str) -> Iterator[str]:
    """Go back to the version that was in force before."""
    from daqmon.archive import model_versions

    yield f"model {model_versions.roll_back(db, author, note)} judges from the next operation on"


@model.command()
@options.archive
def codes(db: Connection) -> None:
    """List the fault codes that Modbus reports."""
    from daqmon.archive.labels import fault_codes

    echo_table(["code", "fault"], ([code, name] for name, code in fault_codes(db).items()))


@model.command()
@click.argument("file", type=PATH)
@options.author
@options.writable_archive
def add(db: Connection, config: Config, file: Path, author: str) -> None:
    """Take in a file from `daqmon train`, for approval."""
    from daqmon.commissioning.build import adopt

    _echo_review(db, adopt(db, file, config.limits.pole_spread_ms, author))


@model.command()
@click.argument("version", type=ID)
@options.out_file("The model file to write.")
@options.archive
def save(db: Connection, version: int, out: Path) -> None:
    """Write a version to a file, for `daqmon diagnose` or a sister.

    The version in use is written with what it has learned in service.
    """
    from daqmon.archive import model_versions
    from daqmon.condition.learning import with_what_was_learned
    from daqmon.files.model_file import model_document, parse_model

    document = model_versions.document(db, version)
    if version == model_versions.in_use(db):
        document = model_document(with_what_was_learned(db, parse_model(document, f"model {version}")))
    write_text(out, document)
    echo(f"wrote {out}")
