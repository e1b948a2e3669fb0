"""The errors that are shown to users."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this module, and must not wait for pydantic
    from pydantic import ValidationError


class DaqmonError(Exception):
    """An error for the user. Its message names the cause and what to do, and is shown without a traceback."""


class NotFoundError(DaqmonError):
    """Something that was asked for by its id does not exist."""


@contextmanager
def error_prefix(place: Path | str) -> Iterator[None]:
    """Prefix any `DaqmonError` from the block with a file's name, or a place in it."""
    try:
        yield
    except DaqmonError as error:
        raise DaqmonError(f"{place}: {error}") from error


def first_problem(error: "ValidationError") -> str:
    """The first error of a validation, as one line that names the key and what is wrong with it."""
    problem = error.errors()[0]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}"
    given = f" = {problem['input']!r:.60}" if isinstance(problem["input"], str | int | float) else ""
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}{given}: {message[:1].lower()}{message[1:]}" if key else message
