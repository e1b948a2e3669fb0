"""The state machine's table, and its copy in the manual."""

from itertools import product
from pathlib import Path

from daqmon.domain.transitions import TRANSITIONS, BreakerState, CommandInput, Conclusion, Vibration, after, transition

EVERY_INPUT = list(product(BreakerState, CommandInput, Vibration))


def as_markdown(row):
    def either(values):
        return "; ".join(value.value for value in values) or "any"

    cells = [
        either(row.states),
        row.commands[0].value,  # the first of several stands for them all
        either(row.vibrations),
        row.conclusion.value,
        f"`{row.alarm}`" if row.alarm else "none",
        row.next_state.value if row.next_state else "the same",
    ]
    return f"| {' | '.join(cells)} |"


def test_every_input_has_a_row_and_every_row_has_an_input():
    assert {transition(*one) for one in EVERY_INPUT} == set(TRANSITIONS)


def test_an_unanswered_command_is_an_alarm_unless_it_repeats_the_last_at_once():
    for state, command in product(BreakerState, set(CommandInput) - {CommandInput.NONE}):
        assert transition(state, command, Vibration.UNANSWERED).alarm == "no_movement"
    repeats = {state for state, *rest in EVERY_INPUT if transition(state, *rest).conclusion is Conclusion.REPEATED}
    assert repeats == {BreakerState.JUST_OPENED, BreakerState.JUST_CLOSED}
    assert [after(BreakerState.JUST_OPENED, seconds) for seconds in (0.49, 0.5)] == [
        BreakerState.JUST_OPENED,
        BreakerState.OPEN,
    ]


def test_the_manual_prints_the_table():
    table = "\n".join(map(as_markdown, TRANSITIONS))
    assert f"---|\n{table}\n\n" in (Path(__file__).parents[2] / "docs/methods.md").read_text(), table
