"""The options that say how to read a recording."""

import functools
from dataclasses import fields
from typing import Any

import click

from daqmon.cli.options import Handler, Number, together
from daqmon.files.read_options import DATE_ORDERS, DECIMAL_MARKS, DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS, ReadOptions

_READING = together(
    click.option("--channel", "channels", metavar="NAME", multiple=True, help="An accelerometer, by name or number."),
    click.option("--rate", "rate_hz", metavar="HZ", type=Number(1, 1e12), help="The sample rate."),
    click.option("--unit", metavar="UNIT", help="g, m/s2, V or mV."),
    click.option(
        "--sensitivity", "sensitivity_mv_per_g", metavar="MV_PER_G", type=Number(1e-3, 1e6), help="For volts."
    ),
    click.option("--scale", "scale_g", metavar="G", type=Number(1e-12, 1e6), help="g for each count."),
    click.option("--command", metavar="NAME", help="The channel that holds the opening command."),
    click.option("--command-at", "command_at_ms", metavar="MS", type=Number(0, 1e9), help="Or its time in the file."),
    click.option("--onset", is_flag=True, help="Or place it by the vibration's onset, which hides any delay."),
    click.option("--decimal", type=click.Choice(["point", "comma"], case_sensitive=False), help="The decimal mark."),
    click.option("--date-order", type=click.Choice(DATE_ORDERS, case_sensitive=False), help="For a date like 3/4/26."),
    click.option(
        "--window-ms",
        metavar="MS",
        type=Number(DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS),
        default=DEFAULT_WINDOW_MS,
        help="How much to keep after the command. A model's own window outranks it.",
    ),
)


def reading(handler: Handler) -> Handler:
    """Add the reading options to a command, whose handler gets them as `read`, a `ReadOptions`."""

    @functools.wraps(handler)
    def gathered(**given: Any) -> None:
        given["decimal"] = DECIMAL_MARKS[given["decimal"]]
        read = ReadOptions(
            **{field.name: given.pop(field.name) for field in fields(ReadOptions) if field.name in given}
        )
        if read.onset and read.command_at_ms is not None:
            raise click.UsageError("give --onset or --command-at, not both")
        handler(read=read, **given)

    return _READING(gathered)
