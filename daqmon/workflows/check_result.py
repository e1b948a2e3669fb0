"""The result of one of `daqmon doctor`'s checks."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    """What one check found, about the host, the device, a sensor or a command."""

    state: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str


def check(subject: str, good: str, problem: str | None, state: Literal["warn", "FAIL"] = "FAIL") -> CheckResult:
    """A result with `state` if there is a problem, and else an `ok` with the words `good`."""
    return CheckResult(state, subject, problem) if problem else CheckResult("ok", subject, good)
