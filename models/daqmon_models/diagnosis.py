"""The answer about one record."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from daqmon_models.measures import Measures

NO_MOVEMENT = "no_movement"
GENERAL_GUIDANCE = "General guidance: "
NO_MOVEMENT_ADVICE = (
    f"{GENERAL_GUIDANCE}treat the breaker as having failed to operate until its position is confirmed. Then check the"
    " control supply, the coil, the plunger and the latch, and that the sensor is still on its mounting."
)


class Verdict(StrEnum):
    """The four answers that a record can get."""

    NORMAL = "normal"
    KNOWN_FAULT = "known_fault"
    NEW_FAULT = "new_fault"
    UNASSESSED = "unassessed"

    @property
    def is_fault(self) -> bool:
        return self in (Verdict.KNOWN_FAULT, Verdict.NEW_FAULT)


class Grade(StrEnum):
    """The grade of a pole's or a breaker's condition. The members run from the worst to the best."""

    DEFECTIVE = "defective"
    WATCH = "watch"
    UNKNOWN = "unknown"
    GOOD = "good"

    @property
    def rank(self) -> int:
        return list(Grade).index(self)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Layer(_Frozen):
    """One question that the classifier asked on the way."""

    question: str
    answer: str
    distance: float | None = None  # 1 is the boundary

    @classmethod
    def of_distance(cls, question: str, distance: float) -> "Layer":
        return cls(question=question, answer="yes" if distance <= 1 else "no", distance=distance)

    def __str__(self) -> str:
        return f"{self.question} {self.answer}" + (
            "" if self.distance is None else f", at distance {self.distance:.2f}"
        )


class Coil(_Frozen):
    """What the coil's current shows, counted from the command."""

    armature_ms: float | None  # the dip, where the armature stops; None if there is none
    steady_a: float
    cutoff_ms: float | None  # by the auxiliary contact; None if the current is not cut


class Diagnosis(_Frozen):
    """The verdict on one record, with its evidence in words and its `measures` in ms, dB and percent."""

    verdict: Verdict
    fault: str | None = None
    reason: str | None = None
    resembles: str | None = None
    evidence: tuple[str, ...] = ()
    measures: Measures | None = None
    layers: tuple[Layer, ...] = ()
    signature: tuple[float, ...] = ()  # the direction in which it departs from healthy, for finding its like
    advice: str | None = None  # what to do about a fault
    coil: Coil | None = None
    supply_percent: float | None = None  # of the control voltage at commissioning
    low_supply: bool = False  # which is a warning of its own, and no fault of the mechanism
    # What a `BreakerMonitor` makes of this operation together with those before it. None where it was judged alone.
    grade: Grade | None = None
    grade_reason: str | None = None  # why it is `watch` or `defective`
    grade_before: Grade | None = None  # the monitor's, until this operation

    @property
    def severity(self) -> int:
        """Orders diagnoses from best to worst."""
        if self.fault == NO_MOVEMENT:
            return 3
        return 2 if self.verdict.is_fault else int(self.verdict is Verdict.UNASSESSED)

    @property
    def is_lasting_change(self) -> bool:
        """Whether it is no fault by itself, but one of a run of operations that together show a small change."""
        return self.grade is Grade.WATCH and not self.verdict.is_fault

    @property
    def details(self) -> str:
        return "; ".join(filter(None, [self.reason, *self.evidence]))

    def __str__(self) -> str:
        head = " ".join(filter(None, [self.verdict, self.fault]))
        return f"{head}: {self.details}" if self.details else head

    @property
    def answer(self) -> str:
        """A known fault's name, or else the verdict."""
        return self.fault or self.verdict.value


def unassessed(reason: str) -> Diagnosis:
    return Diagnosis(verdict=Verdict.UNASSESSED, reason=reason)
