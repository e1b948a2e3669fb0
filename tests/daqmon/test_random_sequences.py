"""A seeded property: in any order of happenings, each failure raises one alarm, and nothing else raises any.

Every seed plays every happening once, in its own order and with its own timing, spikes, neighbours and restarts.
"""

import numpy as np
import pytest

from tests.support.scene import CLOSER, CONTACTS_MAKE_S, THREE_POLES, Played, Scene
from tests.support.signals import BREAKER, RATE_HZ

pytestmark = pytest.mark.usefixtures("_shared_models")

SPACING_S = 2.9  # longer than a failed command waits for late movement
RUNS = 3


def reclose(scene, at_s):
    """Open and close, and return a time at which protection may trip again."""
    closing_s = at_s + scene.rng.uniform(0.35, 0.5)
    scene.open(at_s).close(closing_s)
    return closing_s + CONTACTS_MAKE_S + scene.rng.uniform(0, 0.08)


def one_pole_still(scene, at_s):
    return scene.shake(at_s, scene.rng.permutation(["normal", "normal", "no_movement"]))


# Each plays at a time, and all but those of `GAPS` leave the breaker closed.
HEALTHY = [
    reclose,
    lambda s, at_s: s.open(at_s).command(at_s + s.rng.uniform(0.1, 0.25), 0.04).close(at_s + 0.8),
    lambda s, at_s: s.open(reclose(s, at_s)).close(at_s + 1.5),
    lambda s, at_s: s.neighbour(at_s, s.rng.uniform(0.02, 0.1)),
]
# These also have the alarm that they must raise.
FAILURES = [
    ("no_movement", Scene.command),
    ("no_movement", Scene.click),
    ("no_movement", lambda s, at_s: s.stall(at_s, 3).command(at_s)),
    ("no_movement", lambda s, at_s: s.rng.choice([s.command, s.click])(reclose(s, at_s))),
    ("stalled", lambda s, at_s: s.stall(at_s, s.rng.integers(2, 4))),
    ("stalled", lambda s, at_s: s.open(at_s).stall(at_s + 0.7, s.rng.integers(2, 4), CLOSER).close(at_s + 1.5)),
    ("uncommanded", lambda s, at_s: s.shake(at_s).close(at_s + 0.8)),
]
POLE_FAILURES = [("no_movement", lambda s, at_s: one_pole_still(s, at_s).command(at_s).close(at_s + 2.3))]
GAPS = [(None, Scene.open), ("no_movement", Scene.click), ("no_movement", Scene.command)]  # one ends each run


@pytest.mark.parametrize("seed", range(3))
def test_every_failure_is_an_alarm_and_nothing_else_is(tmp_path, capfd, model_file, seed):
    rng = np.random.default_rng(seed)
    poles, options = [([BREAKER], ["--model", model_file]), ([BREAKER], []), (THREE_POLES, [])][seed % 3]
    happenings = [(None, play) for play in HEALTHY] + FAILURES + POLE_FAILURES * (len(poles) > 1)
    runs = zip(np.array_split(rng.permutation(happenings), RUNS), rng.permutation(GAPS), strict=True)
    earlier = 0
    for run, (some, last) in enumerate(runs):  # the daemon restarts between them
        scene = Scene(20, poles, seed=[seed, run], crosstalk=rng.uniform(0.1, 0.3))
        times_s = (0.5 if run else 2.8) + SPACING_S * np.arange(len(some) + 1)
        if not run:
            scene.learn(2)
        for at_s, (_, play) in zip(times_s, [*some, last], strict=True):
            if rng.random() < 0.5:
                scene.spike(at_s + rng.uniform(-0.2, 0.2), rng.choice([-1, 1]) * rng.uniform(3, 300))
            if rng.random() < 0.3:
                scene.neighbour(at_s + rng.uniform(-0.2, 0.1), rng.uniform(0.002, 0.02))
            play(scene, at_s)
        played = Played(scene.cut(times_s[-1] + rng.uniform(0.06, 0.14)), tmp_path, capfd, *options)

        at_s = {event.id: event.context.trigger_sample / RATE_HZ for event in played.operations + played.uncommanded}
        raised = [(np.searchsorted(times_s, at_s[one.event_id] + 0.3) - 1, one.key) for one in played.alarms[earlier:]]
        assert raised == [(number, key) for number, (key, _) in enumerate([*some, last]) if key], played.alarms
        assert played.logged("alarm") == []
        earlier = len(played.alarms)
