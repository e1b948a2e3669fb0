"""The status that the top of every page shows: the breaker's level, the monitor's, and any outage of monitoring."""

from dataclasses import dataclass

from daqmon.status.health import Health, Level
from daqmon.status.points import readings
from daqmon.status.status_file import ModelState, ModelStatus
from daqmon.web.wording import sentence, time_text
from daqmon_models.diagnosis import Grade
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS

LEVEL_WORDS = {Level.OK: "OK", Level.WARNING: "Warning", Level.CRITICAL: "Alarm", Level.UNKNOWN: "Unknown"}
GRADE_LEVELS = {
    Grade.GOOD: Level.OK,
    Grade.WATCH: Level.WARNING,
    Grade.DEFECTIVE: Level.CRITICAL,
    Grade.UNKNOWN: Level.UNKNOWN,
}


@dataclass(frozen=True)
class Outage:
    """Why the breaker's next operation might not be captured or judged."""

    cause: str  # short enough for a tab's title
    detail: str
    level: Level


@dataclass(frozen=True)
class StatusBanner:
    """The levels and words at the top of every page, and in its title."""

    level: Level  # the breaker's, as the control room gets it
    outage: Outage | None
    monitor_level: Level
    starting: bool = False  # the demo, whose daemon is on its way and has not failed

    @property
    def word(self) -> str:
        return LEVEL_WORDS[self.level]

    @property
    def monitor_word(self) -> str:
        return "Failed" if self.monitor_level is Level.CRITICAL else LEVEL_WORDS[self.monitor_level]

    @property
    def title(self) -> str:
        if self.outage is None:
            return self.word if self.monitor_level is Level.OK else f"{self.word} · Monitor warning"
        unknown = f"Unknown: {self.outage.cause}"
        return unknown if self.level is Level.UNKNOWN else f"{self.word} · {unknown}"


def status_banner(health: Health, demo: bool = False) -> StatusBanner:
    if demo and not health.armed and health.last is None:
        detail = "It is learning what its simulated breaker sounds like, which takes a few seconds."
        outage = Outage("the demonstration is starting", detail, Level.UNKNOWN)
        return StatusBanner(Level.UNKNOWN, outage, Level.UNKNOWN, starting=True)
    value = readings(health)["breaker_level"].value
    level = Level.UNKNOWN if value is None else Level(int(value))
    return StatusBanner(level, _outage(health), health.monitor_state.level)


def _outage(health: Health) -> Outage | None:
    model_state = health.daemon_status.model_status.state if health.daemon_status else ModelState.UNKNOWN
    if not health.alive:
        detail = "Nothing is listening to the breaker."
        if health.daemon_status:
            detail += f" The daemon was last seen at {time_text(health.daemon_status.time_s)}."
        if health.archive_trouble:
            detail += " The archive cannot be read either."
        return Outage(f"the daemon is not {'responding' if health.running else 'running'}", detail, Level.CRITICAL)
    if not health.armed:
        return Outage("the monitor is blind", sentence(str(health.monitor_failure)), Level.CRITICAL)
    if health.archive_trouble:
        return Outage("the archive cannot be read", sentence(health.archive_trouble), Level.CRITICAL)
    if model_state is ModelState.UNUSABLE:
        causes = [sentence(alarm.message) for alarm in health.monitor_alarms]
        detail = " ".join([*causes, "Operations are recorded, and not judged."])
        return Outage("the model cannot be used", detail, Level.CRITICAL)
    if failure := health.monitor_failure:
        return Outage("the monitor has failed", sentence(failure), Level.CRITICAL)
    if health.daemon_status and not health.judging:
        return Outage("the monitor is still learning", _progress(health.daemon_status.model_status), Level.UNKNOWN)
    if names := health.learning_sensors:
        return Outage(f"sensor {', '.join(names)} is learning a new baseline", "The others are judged.", Level.UNKNOWN)
    return None


def _progress(model: ModelStatus) -> str:
    if model.waiting:
        return f"It calls nothing normal until model {model.waiting} is approved."
    learned = min(model.learned, ADVISED_HEALTHY_RECORDS)
    return f"It has {learned} of {ADVISED_HEALTHY_RECORDS} openings, and calls none normal until a model is approved."
