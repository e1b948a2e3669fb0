"""Which of a pole's past operations a monitor learns from, and which it grades the next one with."""

from dataclasses import dataclass, replace

from pydantic import BaseModel

from daqmon_models.diagnosis import Grade
from daqmon_models.measures import Measures
from daqmon_models.settings import DEFAULT_METHOD

MOST_RECENT = 12

# An operation is learned once so many later ones in a row have been good. Until then it may be the start of a fault.
# A small change that has gone again by itself was the weather's, so its operations are then learned too.
# The more that has been learned, the longer it can afford to wait.
_LEAST_GOOD_AFTER, _MOST_GOOD_AFTER, _LEARNED_FOR_ONE_MORE = 3, 10, 5
_FARTHEST_LEARNED = 1.3  # as a distance
_FARTHEST_CONFIRMED = 4.0  # beyond it, no weather or scatter explains an operation, whatever its label
_MOST_WAITING = 24
_MOST_LEARNED, _MOST_CONFIRMED = 120, 20
# A busy breaker would fill its memory in one season. So after the first ones, only a few are learned in any month.
_FIRST, _MOST_A_MONTH, _MONTH_S = 24, 4, 30 * 86_400


class Experience(BaseModel, frozen=True):
    """How much a monitor has learned, and what it can detect as a result."""

    operations: int  # its own, from service
    months: int  # of the year's twelve, in which those fell
    borrowed: int  # a sister's operations that still count
    limits: Measures  # the changes that, each alone, reach the boundary in the last operation's weather
    scatter: Measures  # the standard deviations of healthy operations
    learns: bool = True  # whether learning in service is on
    method: str = DEFAULT_METHOD  # any other judges by a classifier that does not learn, and has limits of its own

    def __str__(self) -> str:
        learned = "nothing learned in service yet" if self.learns else "learning in service is off"
        if self.operations:
            plural = "s" if self.operations > 1 else ""
            learned = f"learned from {self.operations} operation{plural} in {self.months} of the year's 12 months"
        if self.borrowed:
            learned += f", with {self.borrowed} of a sister's"
        if self.method != DEFAULT_METHOD:
            return f"the method {self.method} does not learn in service (for lasting changes alone: {learned})"
        sizes = {
            "a start {:.1f} ms late": self.limits.delay_ms,
            "a stroke {:.1f} ms longer": self.limits.duration_ms,
            "a level {:.1f} dB off": self.limits.level_db,
        }
        detected = ", ".join(words.format(size) for words, size in sizes.items() if size)
        return f"{learned}; in a single operation it can detect {detected}"


@dataclass(frozen=True)
class PastOperation:
    """How one operation was judged."""

    id: int
    time_s: float  # since 1970
    grade: Grade
    distance: float | None
    is_labelled_healthy: bool = False
    is_undetermined: bool = False  # an inspection left it in doubt, so it is never learned

    @property
    def is_confirmed(self) -> bool:
        """Whether it was in doubt until a person found it healthy."""
        return self.is_labelled_healthy and self.grade is not Grade.GOOD


@dataclass(frozen=True)
class History:
    """What a sequence of operations leaves to a monitor. Each tuple is oldest first."""

    learned: tuple[PastOperation, ...] = ()
    confirmed: tuple[PastOperation, ...] = ()  # learned too, on a person's word
    waiting: tuple[PastOperation, ...] = ()  # not yet followed by enough good ones
    recent: tuple[PastOperation, ...] = ()  # since the last repair or false alarm
    grade: Grade = Grade.UNKNOWN

    @property
    def kept(self) -> tuple[PastOperation, ...]:
        """The operations whose features are needed, now or later."""
        return (*self.learned, *self.confirmed, *self.waiting, *self.recent)

    def after(self, operation: PastOperation) -> "History":
        """The history with one more operation."""
        if operation.is_confirmed:
            return self._after_false_alarm(operation)
        if operation.grade is Grade.UNKNOWN:
            return replace(self, grade=self._grade_if_unknown)
        recent = (*self.recent, operation)[-MOST_RECENT:]
        if Grade.DEFECTIVE in (self.grade, operation.grade):
            return replace(self, waiting=(), recent=recent, grade=Grade.DEFECTIVE)
        learned, waiting = self.learned, (*self.waiting, operation)[-_MOST_WAITING:]
        good_after = min(_LEAST_GOOD_AFTER + len(learned) // _LEARNED_FOR_ONE_MORE, _MOST_GOOD_AFTER)
        if all(one.grade is Grade.GOOD for one in waiting[-good_after:]):
            for cleared in waiting[:-good_after]:
                if _is_worth_learning(cleared, learned):
                    learned = (*learned, cleared)
            waiting = waiting[-good_after:]
        return replace(self, learned=learned, waiting=waiting, recent=recent, grade=operation.grade)

    def after_repair(self) -> "History":
        """The history once the mechanism has been repaired. What was learned stays."""
        return replace(self, waiting=(), recent=(), grade=Grade.UNKNOWN)

    def after_new_baseline(self) -> "History":
        """The history once the breaker has another baseline. That repairs nothing, so a watch or a defect goes on."""
        return History(grade=self._grade_if_unknown)

    @property
    def _grade_if_unknown(self) -> Grade:
        return Grade.UNKNOWN if self.grade is Grade.GOOD else self.grade

    def _after_false_alarm(self, operation: PastOperation) -> "History":
        confirmed = self.confirmed
        if operation.distance is not None and operation.distance <= _FARTHEST_CONFIRMED:
            confirmed = (*confirmed, operation)[-_MOST_CONFIRMED:]
        grade = Grade.DEFECTIVE if self.grade is Grade.DEFECTIVE else Grade.GOOD
        return replace(self, confirmed=confirmed, recent=(), grade=grade)


def _is_worth_learning(operation: PastOperation, learned: tuple[PastOperation, ...]) -> bool:
    if operation.is_undetermined or len(learned) >= _MOST_LEARNED:
        return False
    if operation.distance is None or operation.distance > _FARTHEST_LEARNED:
        return False
    return len(learned) < _FIRST or abs(operation.time_s - learned[-_MOST_A_MONTH].time_s) >= _MONTH_S


def why_not_learned(distance: float | None, is_whole: bool, method: str, learns: bool) -> str | None:
    """Why a false alarm at this distance teaches a monitor nothing, and what to do; None if it is learned."""
    if distance is not None and distance > _FARTHEST_CONFIRMED:
        return (
            f"at distance {distance:.1f} it is too far out for weather to explain, and learning it would hide faults;"
            " if the breaker or its sensor has changed for good, begin a new baseline"
        )
    if distance is None or not is_whole:
        return (
            "it was not judged in full, as when it is clipped, noisy or not a plain operation;"
            " if plain ones go the same way, check the sensor"
        )
    if method != DEFAULT_METHOD:
        return f"the method {method} does not learn in service; retrain to include it"
    if not learns:
        return "learning in service is off; turn it on, or retrain to include it"
    return None
