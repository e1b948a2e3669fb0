"""Operate the simulated breaker: by requests to a running daemon, or by a script where there is none."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from daqmon.archive import database, events
from daqmon.base.disk import write_text
from daqmon.base.errors import DaqmonError, first_problem
from daqmon.config import Config
from daqmon.domain.capture import SIMULATED_SOURCE
from daqmon.domain.event import Event
from daqmon.status.status_file import is_running, read_status
from daqmon_drivers.device import to_samples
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


_POLL_S = 0.02
_EDGE_SLACK = to_samples(0.002)  # between a simulated command and the moment that the trigger gives it
_RESULT_TIMEOUT_S = 5.0  # of the daemon's armed time: longer than a reclosure and the wait for late movement


def with_simulator_script(config: Config, fault: str | None = None, *, taps: bool = False) -> Config:
    """The configuration for a command that holds the device itself, which `daqmon simulate` cannot reach.

    A simulator with no steps is given some: openings or, with `taps`, all that a tap test asks for. With a
    `fault`, any device is replaced by a simulated breaker that opens with it.
    """
    if fault is None and (config.device.kind != "simulated" or config.simulator.step):
        return config
    try:
        steps = [Step(action="tap"), Step(action="cycle")] if taps else [Step(condition=fault or "normal")]
    except ValidationError as error:
        raise DaqmonError(first_problem(error)) from error
    device = config.device.model_copy(update={"kind": "simulated"})
    simulator = config.simulator.model_copy(update={"step": tuple(steps), "repeat": True})
    return config.model_copy(update={"device": device, "simulator": simulator})


def operate(state_dir: Path, step: Step) -> Iterator[Event | None]:
    """Ask the daemon's simulator for a step.

    Yields each event that results, once it is judged; None for an operation of which the daemon recorded nothing.
    """
    daemon_status = read_status(state_dir)
    if not (is_running(state_dir) and daemon_status and daemon_status.source == SIMULATED_SOURCE):
        raise DaqmonError(f"no simulated daemon is running on {state_dir}; daqmon never operates a real breaker")
    if unknown := step.unknown_sensor([levels.name for levels in daemon_status.sensors]):
        raise DaqmonError(f"no sensor is named {unknown!r}")
    mailbox = Mailbox(state_dir)
    with database.opened(state_dir) as db:
        for one in step.one_by_one():  # so that Ctrl-C leaves no request pending
            last_id = events.last_id(db)
            mailbox.ask(one)
            while not (answer := mailbox.take_answer()):
                _pause(state_dir)
            if answer.last_trigger is None:
                yield None
            else:
                yield from _results(db, state_dir, last_id, answer.last_trigger)


def _results(db: database.Db, state_dir: Path, last_id: int, last_trigger: int) -> Iterator[Event | None]:
    """Yield each event up to the step's last trigger once it is judged, or None if the daemon records none in time."""
    give_up_s = time.time() + _RESULT_TIMEOUT_S
    while True:
        daemon_status = read_status(state_dir)
        is_overdue = bool(daemon_status and (daemon_status.watched_until_s or 0) > give_up_s)
        event = next(events.every(db, events.LIVE, last_id), None)
        if event and (event.software or is_overdue):
            yield event
            if event.context.trigger_sample >= last_trigger - _EDGE_SLACK:
                return
            last_id = event.id
        elif is_overdue:
            yield None
            return
        else:
            _pause(state_dir)


def _pause(state_dir: Path) -> None:
    if not is_running(state_dir):
        raise DaqmonError("the daemon stopped before the last operation")
    time.sleep(_POLL_S)
