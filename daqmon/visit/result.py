"""The result of `daqmon compare`. Its fields are the keys of `--json`, and the text and the report show the same."""

from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BaseModel

Figure = Annotated[float, AfterValidator(lambda value: round(value, 2) + 0.0)]  # the sum makes -0 into 0


class VisitVerdict(StrEnum):
    """The answer of a comparison. The members run from the best to the worst."""

    SAME = "same"
    UNASSESSED = "unassessed"  # no change was found, but not everything could be judged
    CHANGED = "changed"


class Difference(BaseModel):
    """One measure's median at the later visit less that at the earlier."""

    feature: str
    unit: str
    measured: Figure
    change: Figure  # with the conditions allowed for
    limit: Figure
    changed: bool = False
    scatter_before: Figure | None  # the standard deviation within a visit; None for a single record
    scatter_after: Figure | None

    def __str__(self) -> str:
        return f"{self.feature} {self.change:+z.1f} {self.unit} (limit ±{self.limit:.1f})"


class Result(BaseModel):
    """How something later differs from the earlier visit: one record, one sensor's records, or the whole visit."""

    verdict: VisitVerdict
    delay_ms: Figure | None = None  # a positive time is later, and a positive level louder
    duration_ms: Figure | None = None
    level_db: Figure | None = None
    distance: Figure | None = None  # 1 is the boundary
    evidence: list[str] = []
    advice: str
    notes: list[str] = []  # what was left out, and what limits the comparison
    features: list[Difference] = []
    shifts: list[dict[str, Figure]] = []  # `at_ms` and `shift_ms`, for each main impact
    levels: list[dict[str, Figure]] = []  # `at_ms` and `level_db`
    # That of the later visit's first operation, since only the first after a long rest shows a sticking latch.
    first_trip: "Result | None" = None

    @property
    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """The shifts and the levels as (ms in the earlier stroke, change), by title. An empty one is left out."""
        curves = {
            "shift of each impact, ms": [(point["at_ms"], point["shift_ms"]) for point in self.shifts],
            "change in level, dB": [(point["at_ms"], point["level_db"]) for point in self.levels],
        }
        return {title: points for title, points in curves.items() if points}


class VisitResult(Result):
    """The whole visit's result, with what was compared. Its figures are those of `sensor`, which differs most."""

    first_trip: Result  # on the sensor where that differs most
    kind: str
    sensor: str
    sister: bool
    simulated: bool
    before: list[str]
    after: list[str]
    sensors: dict[str, Result]
