"""What `daqmon doctor` reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    state: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str


def check(subject: str, good: str, problem: str | None, state: Literal["warn", "FAIL"] = "FAIL") -> Finding:
    """A finding of `state` if there is a problem, and else an `ok` with the words `good`."""
    return Finding(state, subject, problem) if problem else Finding("ok", subject, good)
