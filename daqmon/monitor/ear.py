"""Recognise this breaker's own strokes, as its model or else its earlier operations know them."""

from dataclasses import replace

import numpy as np

from daqmon.domain.assessing import movement_start_ms, usual_stroke
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.monitor.earlier import Earlier
from daqmon_models.arrays import RATE_HZ
from daqmon_models.signal.likeness import Stroke, compare, gross_changes_behind_closing
from daqmon_models.signal.movement import (
    ASSUMED_CLOSING_MS,
    Outline,
    has_tail_of,
    is_full_stroke,
    is_loud,
    is_stroke,
    window_loudness,
)
from daqmon_models.signal.screening import moved
from daqmon_models.waveform import Waveform

LEAST_TO_COMPARE = 2  # earlier operations

_OPENING_RESONANCE = 0.5  # of the end of an opening, heard behind a closing


def heard_after(waveform: Waveform, from_ms: float) -> Waveform:
    """With all that came before that time silenced, the 50 ms before the trigger too."""
    before_g = np.zeros(0) if waveform.before_g is None else waveform.before_g
    whole = np.concatenate([before_g, waveform.window])
    first = min(max(len(before_g) + round(from_ms * RATE_HZ / 1e3), 0), len(whole) - 1)
    whole[:first] = np.median(whole[first:])
    return replace(waveform, samples_g=whole[len(before_g) :], before_g=whole[: len(before_g)])


def heard_before(waveform: Waveform, until_ms: float) -> Waveform:
    return replace(waveform, samples_g=waveform.window[: round(until_ms * RATE_HZ / 1e3)])


class Ear:
    def __init__(self, earlier: Earlier) -> None:
        self.model: BreakerModel | None = None
        self._earlier = earlier
        self._sensors = range(len(earlier.sensors))

    def is_modelled(self, kind: Kind, sensor: int) -> bool:
        return self.model is not None and self.model.part(sensor, kind) is not None

    def usual(self, kind: Kind) -> list[Stroke | None]:
        """For each sensor."""
        parts = [self.model.part(sensor, kind) if self.model else None for sensor in self._sensors]
        return [usual_stroke(part) if part else self._earlier.usual(kind, index) for index, part in enumerate(parts)]

    def outlines(self, kind: Kind) -> list[Outline | None]:
        return [stroke.outline if stroke else None for stroke in self.usual(kind)]

    def unmodelled_outlines(self, kind: Kind) -> tuple[Outline | None, ...]:
        """Empty where the model knows every sensor's stroke."""
        return () if all(self.is_modelled(kind, sensor) for sensor in self._sensors) else tuple(self.outlines(kind))

    def command_usually_ends(self, kind: Kind) -> bool:
        operations = self._earlier.operations[kind]
        return len(operations) >= LEAST_TO_COMPARE and all(operation.command_ended for operation in operations)

    def closing_length_ms(self) -> float:
        known = [outline.end_ms - outline.onset_ms for outline in self.outlines(Kind.CLOSING) if outline]
        return max(known, default=ASSUMED_CLOSING_MS)

    def starts_ms(self, waveforms: list[Waveform], kind: Kind) -> list[float | None]:
        """For each sensor, when a stroke of this breaker began, if one did; timed as one of that kind."""
        starts: list[float | None] = []
        both = zip(waveforms, self.outlines(Kind.OPENING), self.outlines(Kind.CLOSING), strict=True)
        for waveform, opening, closing in both:
            heard = is_stroke(waveform, opening) or (closing is not None and is_stroke(waveform, closing))
            starts.append(movement_start_ms(Outline.of(window_loudness(waveform)), kind) if heard else None)
        return starts

    def first_start_ms(self, waveforms: list[Waveform]) -> float | None:
        """Of a stroke that may be a closing."""
        return min((ms for ms in self.starts_ms(waveforms, Kind.CLOSING) if ms is not None), default=None)

    def has_full_opening(self, waveforms: list[Waveform]) -> bool:
        """Whether it is as strong as an opening, or none is known."""
        pairs = zip(waveforms, self.outlines(Kind.OPENING), strict=True)
        return any(usual is None or is_full_stroke(waveform, usual) for waveform, usual in pairs)

    def is_loud(self, waveforms: list[Waveform]) -> bool:
        """Whether any sensor hears more than a neighbour would make."""
        return any(map(is_loud, waveforms, self.outlines(Kind.OPENING)))

    def is_like(self, waveforms: list[Waveform], kind: Kind) -> bool | None:
        """By the majority of the sensors that heard a stroke. None if no stroke of that kind is known."""
        known = [(waveform, usual) for waveform, usual in zip(waveforms, self.usual(kind), strict=True) if usual]
        if not known:
            return None
        votes = [compare(Stroke.of(w), usual).is_same_stroke for w, usual in known if is_stroke(w, usual.outline)]
        return 2 * sum(votes) > len(votes)

    def opens_behind(self, capture: Capture, closing_start_ms: float) -> bool:
        """Whether the end of an opening is heard once the closing in this capture is over."""
        over_ms, votes = closing_start_ms + self.closing_length_ms(), []
        usual = zip(capture.waveforms, self.usual(Kind.OPENING), self.usual(Kind.CLOSING), strict=True)
        for waveform, opening, closing in usual:
            rest = heard_after(waveform, over_ms)
            if opening is None or not has_tail_of(rest, opening.outline):
                votes.append(False)
                continue
            heard = Stroke.of(rest)
            as_closing = heard.resonance_with(closing) if closing else 0.0
            votes.append(heard.resonance_with(opening) > max(_OPENING_RESONANCE, as_closing))
        return 2 * sum(votes) > len(votes)

    def departure(self, capture: Capture, kind: Kind) -> str | None:
        """In words, how it departs from most of the earlier operations of its kind, if it does."""
        earlier, context = self._earlier.operations[kind], capture.context
        if len(earlier) < LEAST_TO_COMPARE:
            return None
        found = []
        for index, (sensor, waveform) in enumerate(zip(context.sensors, capture.waveforms, strict=True)):
            if self.is_modelled(kind, index) or index in context.failed_sensors or not moved(waveform):
                continue
            heard, strokes = Stroke.of(waveform), [operation.strokes[index] for operation in earlier]
            if capture.kind is Kind.CLOSE_OPEN:
                changes = [gross_changes_behind_closing(heard, usual) for usual in strokes]
            else:
                changes = [compare(heard, usual).gross_changes(context.commanded) for usual in strokes]
            if 2 * sum(map(bool, changes)) > len(changes):
                words = ", ".join(next(filter(None, changes)))
                found.append(f"on {sensor.name} {words}" if len(capture.waveforms) > 1 else words)
        return f"unlike the earlier {kind}s: {'; '.join(found)}" if found else None
