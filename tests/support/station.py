"""A substation in a folder: a configuration, a state directory, and a breaker behind the stand-in library."""

import json
from contextlib import ExitStack

import numpy as np

from daqmon.archive import blind_intervals, database, events
from daqmon_drivers.sim.mechanism import FAULTS
from tests.support.processes import Process, daqmon
from tests.support.signals import BREAKER
from tests.support.standin import StandIn, frames

DIGITAL = {"mode": "digital", "terminal": "/cDAQ1/PFI0"}
SETTLED = "rest 160000"


def toml(tables):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + "}"
        return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value)

    return "".join(f"{key} = {inline(value)}\n" for key, value in tables.items())


class Station(ExitStack):
    def __init__(self, library, folder):
        super().__init__()
        self.ni = StandIn(library, folder / "ni")
        self.config, self.state = folder / "daqmon.toml", folder / "state"
        self.archive = self.state / database.FILE_NAME
        self.rng = np.random.default_rng(5)
        self.configure()

    def configure(self, **tables):
        usual = {"device": {"settle_s": 0, "retry_s": 0.01}, "log": {"format": "json"}, "limits": {"free_disk_mb": 0}}
        merged = tables | {name: values | tables.get(name, {}) for name, values in usual.items()}
        self.config.write_text(toml({"breaker": "CB7", "state_dir": "state", **merged}))

    def launch(self, *words, env=None, patch=None):
        return self.enter_context(
            Process(*words, "--config", self.config, env=self.ni.environment | (env or {}), patch=patch)
        )

    def start(self, *words, **options):
        daemon = self.launch("run", *words, **options)
        daemon.wait_for("armed")
        return daemon

    def daqmon(self, *words, **options):
        return daqmon(*words, "--config", self.config, env=self.ni.environment, **options)

    def vibration(self, condition="normal", pole=BREAKER):
        return FAULTS[condition](pole, 1.0).vibration(self.rng)

    def operate(self, *conditions):
        self.ni.play(*(frames(self.vibration(condition)) for condition in conditions))

    def play_the_visit(self, words):
        """The crew's part and the breaker's, for a command of docs/site-visit.md. Samples come as fast as read."""
        if words[0] == "doctor":
            self.ni.do(SETTLED, "rest 40000", self.ni.stored(frames(self.vibration())), "rest 240000")
        elif "cb1.toml" in words and "--operations" in words:
            self.ni.do(SETTLED)
            self.operate(*["normal" if words[-1] == "2026" else "poor_lubrication"] * 3)
        elif "cb1.toml" in words:
            self.ni.do(SETTLED, "rest 240000")

    def events(self, vibration=False):
        with database.opened(self.state) as db:
            return list(events.every(db, events.Filter(commanded=not vibration)))

    def capture(self, event_id):
        with database.opened(self.state) as db:
            return events.capture(db, events.get(db, event_id))

    def blind(self):
        with database.opened(self.state) as db:
            return blind_intervals.between(db, 0, float("inf"))
