"""Measure a capture against the usual strokes: how each pole answered its command, and what else its sensors hold."""

import math
from functools import cached_property

from daqmon.domain.assessment import Response
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.reference import References, ReferenceStroke, Stroke
from daqmon.domain.responses import (
    FAINT_G,
    LOUD_SHARE,
    RING_DOWN_MS,
    KnownStrokes,
    PoleRecord,
    classify,
    has_opening_behind,
    is_loud,
    response_of,
    runs_past_end,
    usual_length_ms,
)
from daqmon.domain.transitions import NO_STROKE, Vibration
from daqmon_models.signal.onsets import find_onsets
from daqmon_models.signal.screening import moved
from daqmon_models.waveform import Waveform

# A pole that only picks up the others is weaker than they are, and rings with their resonances. Each pair is a level
# against theirs, and how much better it may match its own resonances than theirs.
# On part of a stroke, where levels scatter more, the second needs a command that stays on.
_CROSSTALK = ((-6.0, 0.1), (-2.0, -0.03))


def is_stroke(waveform: Waveform) -> bool:
    """Whether a waveform holds a loud train of impacts, for callers that have no reference stroke."""
    movement = Stroke(waveform).movement
    return moved(waveform) and movement.envelope.peak_g >= FAINT_G and movement.is_train


class Measurement:
    """All that the state machine and the verdict need to know of one capture. Each part is measured once, if needed.

    `earlier_lasts_ms` is when the breaker's last known movement ends, counted from the trigger.
    """

    def __init__(
        self,
        capture: Capture,
        references: References,
        earlier_lasts_ms: float | None = None,
        command_usually_ends: bool = False,
    ) -> None:
        self.capture, self.references = capture, references
        self._is_strict = command_usually_ends and capture.command_is_held
        context = capture.context
        self._until_ms = math.inf if context.next_command_ms is None else context.next_command_ms
        self._fresh_from_ms = -math.inf if earlier_lasts_ms is None else earlier_lasts_ms + RING_DOWN_MS
        # An opening with no command is measured again once it is recognised.
        self._usual = references[Kind.CLOSING if capture.kind is Kind.VIBRATION else capture.direction]
        self._sensors = range(len(context.sensors))
        self.strokes = (
            [Stroke(w, 0.0, self._until_ms) for w in capture.waveforms] if context.commanded else self._fresh_strokes
        )

    @cached_property
    def _fresh_strokes(self) -> list[Stroke]:
        """What each sensor recorded after the last known movement, and before the next command."""
        return [Stroke(waveform, self._fresh_from_ms, self._until_ms) for waveform in self.capture.waveforms]

    def end_ms(self, kind: Kind | None) -> float:
        """When the movement in this capture ends, in ms from the trigger; 0 if no sensor is loud.

        A stroke that runs past the end of the record is assumed to last as long as the usual one.
        """
        ends_ms = []
        for stroke, usual in zip(self.strokes, self.references[kind or Kind.CLOSING], strict=True):
            if is_loud(stroke.movement.envelope, usual):
                ends_ms.append(stroke.movement.end_ms)
                if runs_past_end(stroke, usual):
                    ends_ms.append(stroke.movement.onset_ms + usual_length_ms(usual))
        return max(ends_ms, default=0.0)

    # What a command caused.

    @cached_property
    def responses(self) -> tuple[Response, ...]:
        """How each pole answered the command or, with none, took part in the stroke."""
        usual, context = self._usual, self.capture.context
        found = [
            response_of(PoleRecord(self.capture, stroke, usual[sensor], self.covered_ms(sensor), self._is_strict))
            for sensor, stroke in enumerate(self.strokes)
        ]
        moving = {sensor: one for sensor, one in enumerate(usual) if one and found[sensor] is Response.STROKE}
        for sensor, reference in moving.items():
            covered_ms = self.covered_ms(sensor) or 0.0
            if self._is_crosstalk(sensor, moving, covered_ms):
                found[sensor] = Response.OTHER_POLES
            elif self._is_strict and self._is_crosstalk(sensor, moving, max(covered_ms, reference.halfway_ms)):
                found[sensor] = Response.STOPPED
        # Unless another pole shows that the breaker moved, a failed sensor's silence stays a failure to move.
        for sensor in context.failed_sensors:
            if found[sensor].is_failure and Response.STROKE in found:
                found[sensor] = Response.UNKNOWN
        return tuple(found)

    def covered_ms(self, sensor: int) -> float | None:
        """Until when an earlier movement of the breaker may hide the answer to the command; None if none does."""
        stroke = self.strokes[sensor]
        if not self.capture.context.commanded:
            return None
        before = stroke.whole_envelope.between(-math.inf, 0)
        is_still_ringing = before.peak_g > LOUD_SHARE * stroke.movement.envelope.peak_g
        if self._fresh_from_ms > 0:
            return self._fresh_from_ms
        fresh = before.between(self._fresh_from_ms)
        if fresh.peak_g > LOUD_SHARE * stroke.movement.envelope.peak_g:  # a closing that had no capture of its own
            return find_onsets(fresh).onset_ms + usual_length_ms(self.references[Kind.CLOSING][sensor]) + RING_DOWN_MS
        return RING_DOWN_MS if is_still_ringing and not stroke.movement.is_train else None

    def _is_crosstalk(self, sensor: int, moving: dict[int, ReferenceStroke], from_ms: float) -> bool:
        """Whether, from this time on, a sensor holds no more than what it picks up of the other moving poles."""
        strokes = self.strokes
        levels_db = {other: moving[other].level_after_db(strokes[other].movement.envelope, from_ms) for other in moving}
        weaker_db = levels_db[sensor] - min(max(levels_db.values()), 0)
        rules = _CROSSTALK[:1] if from_ms and not self.capture.command_is_held else _CROSSTALK
        margins = [margin for level_db, margin in rules if weaker_db < level_db]
        if not margins or self._until_ms < math.inf or from_ms > moving[sensor].tail_ms:
            return False
        clear = Stroke(strokes[sensor].waveform, from_ms) if from_ms else strokes[sensor]
        resonances = {other: moving[other].line_correlation(clear) for other in moving}
        return resonances.pop(sensor) - max(resonances.values()) < max(margins)

    # What vibration is, where no command explains it.

    @cached_property
    def is_loud_before_trigger(self) -> bool:
        """Whether the breaker may have moved between its last known movement and this trigger."""
        pairs = zip(self._fresh_strokes, self.references[Kind.OPENING], strict=True)
        return any(is_loud(stroke.movement.envelope.between(-math.inf, 0), usual) for stroke, usual in pairs)

    @cached_property
    def vibration(self) -> Vibration:
        """The class of what was recorded after the last known movement. Of several sensors, the most usual counts."""
        strokes = [one for one in self._vibrations if one not in NO_STROKE]
        if not strokes:
            return max(self._vibrations, key=NO_STROKE.index)
        return max(strokes, key=lambda one: (strokes.count(one), one in (Vibration.OPENING, Vibration.CLOSING)))

    @property
    def holds_whole_opening(self) -> bool:
        """Whether an opening that began where this vibration did would be over before the record ends."""
        pairs = zip(self.strokes, self.references[Kind.OPENING], strict=True)
        loud = [(stroke, usual) for stroke, usual in pairs if is_loud(stroke.movement.envelope, usual)]
        return not any(runs_past_end(stroke, usual) for stroke, usual in loud)

    def starts_ms(self) -> list[float | None]:
        """For each sensor, when a stroke with no command began, if one did."""
        pairs = zip(self._vibrations, self._fresh_strokes, strict=True)
        return [None if found in NO_STROKE else stroke.movement.start_ms for found, stroke in pairs]

    @cached_property
    def _vibrations(self) -> list[Vibration]:
        context = self.capture.context
        return [
            classify(stroke, self._known(sensor), context.commanded, context.next_command_ms is not None)
            for sensor, stroke in enumerate(self._fresh_strokes)
        ]

    def _known(self, sensor: int) -> KnownStrokes:
        return {kind: usual for kind, each in self.references.items() if (usual := each[sensor])}

    def opening_follows(self) -> bool:
        """Whether most sensors hold the end of an opening, once the closing in this capture is over."""
        if self._until_ms < math.inf:
            return False
        votes = sum(has_opening_behind(stroke, self._known(sensor)) for sensor, stroke in enumerate(self.strokes))
        return 2 * votes > len(self.strokes)
