"""Things that happen to a breaker, as a recording that the daemon replays in this process."""

import json
import signal
from dataclasses import replace
from unittest import mock

import numpy as np
from scipy.io import wavfile

from daqmon.archive import alarms, database, events
from daqmon.cli import invoke
from daqmon_drivers.sim.mechanism import FAULTS, NOISE_G, Mechanism
from tests.support.signals import BREAKER, RATE_HZ

CLOSER = Mechanism.healthy(107).slowed(0, 1.15)
THREE_POLES = [Mechanism.healthy(7, pole) for pole in range(3)]
CONTACTS_MAKE_S = CLOSER.start_ms[4] / 1e3
COMMAND_V, CUT_AFTER_S, HELD_S = 4.0, 0.045, 0.3


class Scene:
    """A synthetic recording, with times in seconds from its start.

    With `relay`, no auxiliary contact ends a command.
    """

    def __init__(self, seconds=6.0, poles=(BREAKER,), seed=0, relay=False, crosstalk=0.0):
        self.rng, self.poles, self.relay, self.crosstalk = np.random.default_rng(seed), poles, relay, crosstalk
        self.rows = self.rng.normal(0, NOISE_G, (len(poles) + 1, round(seconds * RATE_HZ)))

    def add(self, row, at_s, samples):
        part = self.rows[row, round(at_s * RATE_HZ) :][: len(samples)]
        part += samples[: len(part)]
        return self

    def shake(self, at_s, conditions="normal", severity=1.0, gain=1.0):
        """An opening's vibration alone. `conditions` is one for all poles, or one for each."""
        conditions = [conditions] * len(self.poles) if isinstance(conditions, str) else conditions
        for row, (pole, condition) in enumerate(zip(self.poles, conditions, strict=True)):
            self.add(row, at_s, gain * FAULTS[condition](pole, severity).vibration(self.rng))
        return self

    def command(self, at_s, for_s=HELD_S):
        self.rows[-1, round(at_s * RATE_HZ) : round((at_s + for_s) * RATE_HZ)] = COMMAND_V
        return self

    def open(self, at_s, conditions="normal", **how):
        return self.shake(at_s, conditions, **how).command(at_s, HELD_S if self.relay else CUT_AFTER_S)

    def close(self, at_s, mechanism=CLOSER):
        for row in range(len(self.poles)):
            self.add(row, at_s, mechanism.vibration(self.rng))
        return self

    def click(self, at_s, for_s=HELD_S, gain=2.0):
        """The armature strikes, and the latch holds."""
        for row, pole in enumerate(self.poles):
            first = replace(pole, amplitude_g=pole.amplitude_g * np.eye(6)[:, :1])
            self.add(row, at_s, gain * first.vibration(self.rng))
        return self.command(at_s, for_s)

    def stall(self, at_s, impacts, mechanism=None):
        """An opening, or another `mechanism`'s stroke, that stops after this many impacts, counting the armature's."""
        for row, pole in enumerate(self.poles):
            whole = mechanism or pole
            part = replace(whole, amplitude_g=whole.amplitude_g * (np.arange(6) < impacts)[:, None])
            self.add(row, at_s, part.vibration(self.rng))
        return self

    def cut(self, at_s):
        """The stream stops here, as at a device failure."""
        self.rows = self.rows[:, : round(at_s * RATE_HZ)]
        return self

    def neighbour(self, at_s, gain=0.01):
        for row in range(len(self.poles)):
            self.add(row, at_s, gain * Mechanism.healthy(33).vibration(self.rng))
        return self

    def spike(self, at_s, peak_g, count=1):
        """Add electrical spikes, 2 ms apart if there are several."""
        lag = np.arange(-20, 21)
        for row, number in np.ndindex(len(self.poles), count):
            self.add(row, at_s + number / 500 - 20 / RATE_HZ, peak_g * np.sinc(0.9 * lag) * np.exp(-((lag / 6) ** 2)))
        return self

    def learn(self, count):
        """An opening and a closing each second, from 0.5 s."""
        for number in range(count):
            self.open(0.5 + number).close(1.1 + number)
        return self

    def write(self, path):
        rows, own = self.rows.copy(), self.rows[: len(self.poles)]
        rows[: len(own)] += self.crosstalk * (own.sum(axis=0) - own)
        wavfile.write(path, RATE_HZ, rows.clip(-250, 250).T.astype(np.float32))
        return path


def _without_fsync(*arguments, connect=database.connect_unmigrated):
    db = connect(*arguments)
    db.execute("PRAGMA synchronous = OFF")
    return db


class Played:
    """What the daemon made of a scene."""

    def __init__(self, scene, folder, capfd, *options):
        self.state = folder / "state"
        words = ["run", "--replay", scene.write(folder / "scene.wav"), "--state-dir", self.state, *options]
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            with (
                mock.patch.object(database, "connect_unmigrated", _without_fsync),
                mock.patch("daqmon.monitor.capture_store._RESERVE_BYTES", 1_000),  # no scene fills the disk
                mock.patch("gc.get_freeze_count", return_value=1),  # counting all that the session froze is slow
            ):
                invoke([*map(str, words), "--fast", "--log-format", "json"])
        except SystemExit as ended:
            code = ended.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        output = capfd.readouterr()
        assert code == 0, output.err
        self.log = [json.loads(line) for line in output.out.splitlines()]
        with database.opened(self.state) as db:
            self.alarms = sorted(alarms.list_open(db, "breaker", -1), key=lambda alarm: alarm.id)
            self.operations = list(events.every(db))
            self.uncommanded = list(events.every(db, events.UNCOMMANDED))

    @property
    def keys(self):
        return [alarm.key for alarm in self.alarms]

    @property
    def answers(self):
        return [event.assessment.answer for event in self.operations]

    def logged(self, event):
        return [entry for entry in self.log if entry["event"] == event]
