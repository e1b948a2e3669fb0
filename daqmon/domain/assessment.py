"""The verdict on a whole operation: the worst of its sensors'."""

from typing import TYPE_CHECKING, Any

from daqmon.domain.capture import Capture
from daqmon_models.diagnosis import Diagnosis, unassessed
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS
from daqmon_models.signal.screening import screen, still_ringing
from daqmon_models.waveform import Waveform

if TYPE_CHECKING:
    from daqmon.domain.breaker_model import BreakerModel

CLOSE_OPEN = "close-open: the closing still rings, so it is not judged against plain openings"
_RINGING = "this sensor alone was not at rest at the command: a single-pole closing, or a crackling cable"


class Assessment(Diagnosis):
    channel: str | None = None  # the sensor that decided, where there are several
    spread_ms: float | None = None  # between the poles' delays, each from its own baseline
    channels: dict[str, Diagnosis] = {}  # noqa: RUF012 (pydantic copies defaults)
    usable: bool = False  # whether every sensor's record is sound enough to learn from

    def public(self) -> dict[str, Any]:
        """The fields that the log and `--json` share."""
        fields = self.model_dump(
            mode="json", include={"verdict", "fault", "reason", "evidence", "resembles", "measures"}
        )
        if len(self.channels) > 1:
            answers = {name: diagnosis.answer for name, diagnosis in self.channels.items()}
            fields |= {"channel": self.channel, "channels": answers, "spread_ms": self.spread_ms}
        return fields

    @property
    def summary(self) -> str:
        head = " ".join(filter(None, [self.verdict, self.fault, self.channel and f"on {self.channel}"]))
        return f"{head}: {self.details}" if self.details else head


def not_assessed(reason: str) -> Assessment:
    return Assessment(**dict(unassessed(reason)))


def learning(count: int) -> str:
    if count < ADVISED_HEALTHY_RECORDS:
        return f"learning {count} of {ADVISED_HEALTHY_RECORDS}"
    return f"learning {ADVISED_HEALTHY_RECORDS} of {ADVISED_HEALTHY_RECORDS}; ready for `daqmon baseline build`"


def _screened(waveform: Waveform, close_open: bool) -> Diagnosis | None:
    early = screen(waveform)
    if early and early.verdict.is_fault:
        return early
    if close_open:
        return unassessed(CLOSE_OPEN)
    return early or (unassessed(_RINGING) if still_ringing(waveform) else None)


def assess(capture: Capture, model: "BreakerModel | None", without_model: str = "no approved model") -> Assessment:
    context = capture.context
    if context.flaw:
        return not_assessed(context.flaw)
    screened = [_screened(waveform, capture.kind == "close_open") for waveform in capture.waveforms]
    refusal = model.refusal(context.sensors, context.source) if model else without_model
    if model and not refusal:
        diagnoses = [
            early or part.diagnose(waveform)
            for early, part, waveform in zip(screened, model.channels, capture.waveforms, strict=True)
        ]
    else:
        diagnoses = [early or unassessed(str(refusal)) for early in screened]
    channels = {sensor.name: diagnosis for sensor, diagnosis in zip(context.sensors, diagnoses, strict=True)}

    def badness(index: int) -> tuple[int, bool, float]:
        measures = diagnoses[index].measures
        return diagnoses[index].severity, screened[index] is not None, measures.distance if measures else 0.0

    worst = max(range(len(diagnoses)), key=badness)
    fields: dict[str, Any] = dict(diagnoses[worst]) | {"channels": channels, "usable": not any(screened)}
    if len(channels) > 1 and (screened[worst] or not refusal):
        fields["channel"] = context.sensors[worst].name
    delays_ms = [diagnosis.measures.delay_ms for diagnosis in diagnoses if diagnosis.measures]
    if len(delays_ms) > 1:
        fields["spread_ms"] = max(delays_ms) - min(delays_ms)
        fields["evidence"] += (f"pole spread {fields['spread_ms']:.1f} ms",)
    return Assessment(**fields)
