"""What `daqmon doctor` reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str


def check(subject: str, good: str, problem: str | None, state: Literal["warn", "FAIL"] = "FAIL") -> Finding:
    return Finding(state, subject, problem) if problem else Finding("ok", subject, good)
