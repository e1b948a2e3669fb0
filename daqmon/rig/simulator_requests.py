"""How `daqmon simulate` asks a running simulator for operations. No other device looks here."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from daqmon.base.durable import write_text
from daqmon_drivers.settings import Step

_REQUEST, _ANSWER = "simulate.json", "simulated.json"

_Message = TypeVar("_Message", bound=BaseModel)


class SimulatorReply(BaseModel):
    """The simulator's reply to a request."""

    last_trigger: int | None  # the sample at which the last operation that can be noticed begins


class Mailbox:
    """Two files in the state directory, for a request to the simulator and for its reply."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir

    def ask(self, step: Step) -> None:
        (self._state_dir / _ANSWER).unlink(missing_ok=True)
        write_text(self._state_dir / _REQUEST, step.model_dump_json())

    def take(self) -> Step | None:
        return self._collect(_REQUEST, Step)

    def answer(self, last_trigger: int | None) -> None:
        with suppress(OSError):  # the breaker operates whether or not anyone can be told
            write_text(self._state_dir / _ANSWER, SimulatorReply(last_trigger=last_trigger).model_dump_json())

    def take_answer(self) -> SimulatorReply | None:
        return self._collect(_ANSWER, SimulatorReply)

    def _collect(self, name: str, kind: type[_Message]) -> _Message | None:
        with suppress(OSError, ValidationError):
            text = (self._state_dir / name).read_bytes()
            (self._state_dir / name).unlink()
            return kind.model_validate_json(text)
        return None
