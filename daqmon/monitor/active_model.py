"""Keep the right model loaded, and its monitors up to date."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from daqmon.archive import baselines, defects, facts, model_versions, verdicts
from daqmon.archive.database import Db, is_damage
from daqmon.base.errors import DaqmonError
from daqmon.base.system import shell_word
from daqmon.commissioning.stored_models import refit_stored
from daqmon.commissioning.timing import earlier_parts, is_overhauled
from daqmon.condition.learning import Monitors
from daqmon.config import Config
from daqmon.domain.assessing import changed_sensors, for_these_sensors, sensors_learning
from daqmon.domain.assessment import learning
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.pole_diagnosis import EarlierParts
from daqmon.files.model_file import model_document, parse_model, read_model
from daqmon.monitor.alarm_board import MODEL, AlarmBoard
from daqmon.monitor.log import Log
from daqmon.monitor.messages import AlarmChange
from daqmon.monitor.write_queue import WriteQueue
from daqmon.rig.description import Rig
from daqmon.status.status_file import ModelState, ModelStatus
from daqmon_models.history import Experience


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """Abandon work on the stored models if their table is damaged, so that the archive still takes events.

    Loading the active model reports the damage.
    """
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise


@dataclass(frozen=True)
class PinnedModel:
    """The model of `run --model`, or the reason that its file did not read. Capture goes on in either case."""

    file_name: str
    model: BreakerModel | None = None
    trouble: str | None = None

    @classmethod
    def read(cls, path: Path) -> "PinnedModel":
        try:
            return cls(path.name, read_model(path))
        except DaqmonError as error:
            return cls(path.name, trouble=str(error))


class ActiveModel:
    """The model that the daemon judges by, reloaded whenever another is activated."""

    def __init__(self, rig: Rig, config: Config, writes: WriteQueue, board: AlarmBoard, log: Log) -> None:
        self.model: BreakerModel | None = None
        self._rig, self._writes, self._board, self._log = rig, writes, board, log
        self._window_ms, self._learns = config.trigger.window_ms, config.model.learn_in_service
        self._trouble: str | None = None
        self._pinned = False
        self._to_refit: list[int] = []
        self._searched_for_refits: int | None = None  # the id of the archive's file
        self._document: tuple[str, model_versions.Review] | None = None
        self._active: tuple[int, int | None] | None = None
        self._version: int | None = None
        self._learned: int | None = None
        self._learned_closings = 0
        self._waiting: int | None = None
        self.earlier: EarlierParts = {}  # of the sensors that are learning, by which their timing is still judged
        self.overhauled: tuple[int, ...] = ()  # those of them whose poles have just been repaired
        self._earlier_for: object = None
        self._earlier_source: object = None  # the archive's file, and the version that each part is from
        self.monitors = Monitors(None, {}, self._learns)
        self._reported: list[tuple[str, Kind, Experience]] = []

    def start(self, pinned: PinnedModel | None, bench: Config | None) -> None:
        """Load the first model.

        A model file holds for the whole run. A bench model holds until one is approved.
        """
        if pinned:
            self._pinned, self._trouble = True, pinned.trouble
            if pinned.model:
                self._use_unarchived(pinned.model, f"from the file {pinned.file_name}")
        elif bench and not self._writes.read(model_versions.active):
            from daqmon.rig.simulated import bench_model  # a field daemon never loads the simulator

            try:
                self._use_unarchived(bench_model(bench), "bench model, trained on simulated operations")
            except DaqmonError as error:
                self._trouble = str(error)
        self.refresh()

    @property
    def status(self) -> ModelStatus:
        if self._trouble and not self.model:
            return ModelStatus(state=ModelState.UNUSABLE)
        if self.model:
            return ModelStatus(
                state=ModelState.IN_FORCE,
                version=self._version,
                method=self.model.settings.method,
                outdated=self.model.outdated,
                learning_sensors=tuple(self._rig.sensors[index].name for index in sorted(sensors_learning(self.model))),
                judges_closings=all(self.model.part(index, Kind.CLOSING) for index in range(len(self.model.sensors))),
                learned=self._learned or 0,
                waiting=self._waiting,
            )
        if self._learned is None:
            return ModelStatus()
        return ModelStatus(state=ModelState.LEARNING, learned=self._learned, waiting=self._waiting)

    @property
    def _judges_every_sensor(self) -> bool:
        return self.model is not None and not sensors_learning(self.model)

    def refresh(self) -> None:
        """Load a model that another process has activated. Acquisition runs on meanwhile."""
        self._writes.read(self._refit_one)
        self._writes.read(self._follow_archive)
        self._board.set(AlarmChange(MODEL, self._trouble, time.time()))

    def learn(self) -> None:
        """Bring the monitors up to date with the archive, and report there what they have learned."""
        if self.monitors.model is not self.model or self.monitors.earlier is not self.earlier:
            self.monitors, self._reported = Monitors(self.model, self.earlier, self._learns), []
        if not self._writes.read(self.monitors.follow):
            return
        # This also fits each monitor's model now, so that the next operation need not wait for it.
        reports = [(self._rig.sensors[sensor].name, kind, one.experience()) for sensor, kind, one in self.monitors]
        if reports != self._reported and self._version:
            self._writes.attempt(partial(facts.put_experience, model_version=self._version, reports=reports))
            self._reported = reports

    def _refit_one(self, db: Db) -> None:
        """Refit one model of an earlier release, the active one first, so that no call takes long."""
        with _unless_damaged():
            if self._searched_for_refits != self._writes.file_id:  # only an archive of an earlier release has any
                self._searched_for_refits, self._to_refit = self._writes.file_id, model_versions.of_older_formats(db)
            if self._to_refit:
                refit_stored(db, self._to_refit.pop(0))

    def _follow_archive(self, db: Db) -> None:
        active = model_versions.active(db)
        # The same number may mean another model in an archive that has been replaced.
        wanted = (active, self._writes.file_id) if active else None
        changed = not self._pinned and wanted != self._active
        if changed:
            self._load(db, active)
            self._active = wanted
        if (state := (wanted, baselines.current(db), defects.revision(db), self._writes.file_id)) != self._earlier_for:
            count = len(self._rig.sensors)
            earlier: EarlierParts = {}
            with _unless_damaged():
                learning = sensors_learning(self.model) if self.model else range(count)
                self.overhauled = tuple(one for one in learning if is_overhauled(db, self._rig.sensors[one].name))
                earlier = earlier_parts(db, count, learning)
            # New parts need new monitors, which take seconds to learn. The reclosure after a fault must not wait.
            source = self._writes.file_id, {part: version for part, (version, _) in earlier.items()}
            if source != self._earlier_source:
                self.earlier, self._earlier_source = earlier, source
            self._earlier_for = state
        self._waiting = None if self._trouble or self._judges_every_sensor else model_versions.awaiting_approval(db)
        self._learned, self._learned_closings = verdicts.learnable(db), verdicts.learnable(db, Kind.CLOSING)
        if changed:
            self._log.info("model", model=str(self.status), baseline=baselines.current(db))

    def _load(self, db: Db, version: int | None) -> None:
        try:
            document = model_versions.document(db, version) if version else None
            model = parse_model(document, f"model {version}") if document is not None else None
            if model and model.simulated and not self._rig.simulated:
                raise DaqmonError(f"model {version} was trained on simulated data")
        except DaqmonError as error:
            self._trouble = f"{error}; activate another model"
            self.model = self._document = self._version = None
            return
        self.model = self._trouble = self._document = None
        self._version = version
        if model and document:
            self._use(model, document, f"model {version} of an earlier archive")

    def _use(self, model: BreakerModel, document: str, summary: str) -> None:
        if model.window_ms > self._window_ms:
            self._trouble = (
                f"the model needs {model.window_ms:g} ms of each operation, and only {self._window_ms:g} ms are"
                f" captured; set trigger.window_ms = {model.window_ms:g}, or activate another model"
            )
            return
        sensors, source = self._rig.sensors, self._rig.device.source
        self.model = for_these_sensors(model, sensors, source)
        if self.model:
            self._document = (document, model_versions.Review(summary=summary, simulated=model.simulated))
        if refusal := model.refusal(sensors, source):
            changed = sorted(changed_sensors(model, sensors)) if self.model else []
            options = "".join(f" --sensor {shell_word(sensors[index].name)}" for index in changed)
            self._trouble = f"{refusal}; correct the configuration, or start again with `daqmon baseline new{options}`"

    def _use_unarchived(self, model: BreakerModel, summary: str) -> None:
        self._use(model, model_document(model), summary)
        self._version = self._writes.attempt(self.version_finder())

    @property
    def digest(self) -> str:
        return model_versions.digest(self._document[0]) if self._document else ""

    def version_finder(self) -> Callable[[Db], int | None]:
        """A function that finds the present model's version, however late it is called and in any archive."""
        document = self._document
        return lambda db: (
            model_versions.ensure_stored(db, *document, author=model_versions.DAEMON_AUTHOR) if document else None
        )

    def why_unjudged(self, kind: Kind) -> str:
        """The reason to give for a pole that no model judges: what is wrong, or how far learning has come."""
        if self._trouble:
            return f"the model is unusable: {self._trouble}"
        if self._learned is None:
            return "no model could be read"
        if kind is Kind.CLOSE_OPEN:
            return "no approved model, and the opening of a close-open is not learned from"
        return learning(1 + (self._learned if kind is Kind.OPENING else self._learned_closings))
