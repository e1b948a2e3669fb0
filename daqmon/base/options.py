"""Options that are stated once, as the fields of a dataclass. The command line's and Python's are made from them."""

import functools
import math
from collections.abc import Callable, Collection
from dataclasses import field, fields
from typing import Any

import click

Handler = Callable[..., Any]


class Number(click.FloatRange):
    """A range of floats that also refuses NaN."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        return self.fail(f"{value} is not a number.", param, ctx) if math.isnan(number) else number


def any_case(*words: str) -> click.Choice[str]:
    """A choice among words, in any letter case."""
    return click.Choice(words, case_sensitive=False)


def option(flag: str, metavar: str | None, help_text: str, default: object = None, **how: Any) -> Any:
    """A dataclass field that users may give. `how` has any further arguments of `click.Option`."""
    arguments = {"metavar": metavar, "help": help_text, "default": default, **how}
    return field(default=default, metadata={"flag": flag, "click": arguments})


def together(*options: Callable[[Handler], Handler]) -> Callable[[Handler], Handler]:
    """Combine several click options into one decorator."""

    def decorate(handler: Handler) -> Handler:
        for add in reversed(options):
            handler = add(handler)
        return handler

    return decorate


def click_options(settings: type) -> dict[str, click.Option]:
    """The option of each such field of a dataclass, by the field's name."""
    offered = (one for one in fields(settings) if one.metadata)
    return {one.name: click.Option([one.metadata["flag"], one.name], **one.metadata["click"]) for one in offered}


def gathered(settings: type, name: str, but: Collection[str] = ()) -> Callable[[Handler], Handler]:
    """Add a dataclass's options to a command, whose handler gets one instance of it as `name`."""
    offered = [one for one in fields(settings) if one.metadata and one.name not in but]
    options = [click.option(one.metadata["flag"], one.name, **one.metadata["click"]) for one in offered]

    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def gather(**given: Any) -> None:
            given[name] = settings(**{one.name: given.pop(one.name) for one in offered})
            handler(**given)

        return together(*options)(gather)

    return decorate
