"""The next steps that the page suggests."""

from dataclasses import dataclass

from daqmon.domain.alarm import Alarm
from daqmon.status.health import Health
from daqmon.status.status_file import ModelState
from daqmon.web.wording import sentence
from daqmon_models.diagnosis import Grade
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS

_REPAIR = (
    "It stays defective until you run `daqmon repair --note TEXT --by NAME`. If the inspection finds nothing wrong with"
    " it, label the event healthy or sensor_problem."
)
_WATCH = "`daqmon trend` gives the outlook."


@dataclass(frozen=True)
class NextStep:
    """One thing that the page suggests doing, and the event that it concerns."""

    headline: str
    text: str  # with commands between backticks
    event_id: int | None = None


def next_steps(health: Health, waiting_model: int | None) -> list[NextStep]:
    """The next steps, most pressing first: at most one each for the breaker, the monitor and the model."""
    breaker, monitor, model = _for_breaker(health), _for_monitor(health), _for_model(health, waiting_model)
    steps = [breaker, monitor, model]
    if not health.open_faults and health.monitor_failure:
        steps = [monitor, breaker, model]
    idle = NextStep("Nothing to do", "The monitor is listening, and no alarm is open.")
    if health.last is None:
        idle = NextStep("Wait for the first operation", "The monitor is listening, and will judge it.")
    return [step for step in steps if step] or [idle]


def _for_breaker(health: Health) -> NextStep | None:
    condition = health.condition
    if condition.grade is Grade.DEFECTIVE and not health.open_faults:
        return NextStep("Repair the breaker", _REPAIR, condition.event_id)
    if health.breaker_alarms:
        return _for_alarm(health.breaker_alarms[0])
    if condition.grade is Grade.WATCH:
        return NextStep("Watch the breaker", f"{sentence(condition.reason)} {_WATCH}", condition.event_id)
    if health.exercise_overdue:
        return NextStep("Exercise the breaker", sentence(health.exercise_overdue))
    event = health.unassessed
    if event is None or not health.judging or health.learning_sensors:
        return None
    if event.model_version is None and event.assessment.usable:
        return NextStep("Wait for the next operation", "The last one came before the model was in force.")
    return NextStep(
        "Find out why it was not assessed", sentence(event.assessment.reason or "no reason is known"), event.id
    )


def _for_alarm(alarm: Alarm) -> NextStep:
    headline = "Attend to the alarm" if alarm.critical else "Attend to the warning"
    text = alarm.advice or sentence(alarm.message)
    if alarm.id is not None:  # or the archive does not hold it yet
        text += f" Then run `daqmon ack {alarm.event_id or f'--alarm {alarm.id}'} --by NAME`."
    return NextStep(headline, text, alarm.event_id)


def _for_monitor(health: Health) -> NextStep | None:
    if not health.alive:
        return NextStep("Start the monitor", "Start or restart its service. If it stops again, its log says why.")
    if failure := health.monitor_failure:
        return NextStep("Restore the monitor", sentence(failure))
    if health.monitor_alarms:
        return NextStep("Check the monitor", sentence(health.monitor_alarms[0].message))
    return None


def _for_model(health: Health, waiting: int | None) -> NextStep | None:
    if health.daemon_status is None or health.archive_trouble:
        return None
    model = health.daemon_status.model_status
    if waiting:
        text = f"Read `daqmon model show {waiting}`, and then run `daqmon model approve {waiting} --by NAME`."
        return NextStep(f"Approve model {waiting}, which is waiting", text)
    learning = model.state is ModelState.LEARNING or bool(model.learning_sensors)
    if learning and health.condition.grade is Grade.DEFECTIVE:
        return None  # it may be unsafe to operate, and a baseline would take the defect for healthy
    if learning and model.learned >= ADVISED_HEALTHY_RECORDS:
        return NextStep("Build the model", "There are enough openings. Run `daqmon baseline build`.")
    if learning and health.monitor_failure:
        return None  # nothing would be learned from an operation
    if learning:
        text = f"The baseline has {model.learned} of the {ADVISED_HEALTHY_RECORDS} healthy openings that it needs."
        return NextStep("Operate the breaker", text)
    if model.outdated:
        return NextStep("Retrain the model", "It is from an earlier release, and `daqmon retrain` would improve it.")
    return None
