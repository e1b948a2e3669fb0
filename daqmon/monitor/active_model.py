"""Keep the right model loaded, and its monitors up to date."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from daqmon import migration
from daqmon.archive import baselines, defects, facts, model_versions, verdicts
from daqmon.archive.database import Db, is_damage
from daqmon.base.errors import DaqmonError
from daqmon.base.system import shell_word
from daqmon.commissioning.stored_models import earlier_parts, is_overhauled
from daqmon.condition.learning import Monitors
from daqmon.config import Config
from daqmon.domain.assessment import learning
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.pole_diagnosis import EarlierParts
from daqmon.files.model_file import model_document, parse_model, read_model
from daqmon.monitor.alarm_board import MODEL, AlarmBoard
from daqmon.monitor.log import Log
from daqmon.monitor.messages import AlarmChange
from daqmon.monitor.write_queue import WriteQueue
from daqmon.rig.configured import Rig
from daqmon.status.status_file import ModelState, ModelStatus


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
class LoadedModel:
    """A model, or as much of it as can be used, and what is wrong with it. Capture goes on in any case."""

    model: BreakerModel | None = None
    trouble: str | None = None
    document: str = ""  # its file's text, for an archive that lacks it; writing the model out again would take 25 MB
    summary: str = ""  # of its review there
    digest: str = ""  # of the document, once the model is known to suit the rig

    @classmethod
    def of_file(cls, path: Path) -> "LoadedModel":
        """The model of `run --model`."""
        try:
            model = read_model(path)
            document = path.read_text(encoding="utf-8-sig", errors="replace")
        except (DaqmonError, OSError) as error:
            return cls(trouble=str(error))
        return cls(model, None, document, f"from the file {path.name}")

    def version_in(self, db: Db) -> int | None:
        """Its number in an archive. It is stored first if it is new, so that its verdicts can be recomputed."""
        if self.model is None:
            return None
        review = model_versions.Review(summary=self.summary, simulated=self.model.simulated)
        known = model_versions.with_digest(db, self.digest)
        return known or model_versions.add(db, self.document, review, model_versions.DAEMON_AUTHOR)


class ActiveModel:
    """The model that the daemon judges by, reloaded whenever another is activated."""

    def __init__(self, rig: Rig, config: Config, writes: WriteQueue, board: AlarmBoard, log: Log) -> None:
        self.earlier: EarlierParts = {}  # of the sensors that are learning, by which their timing is still judged
        self.overhauled: tuple[int, ...] = ()  # those of them whose poles have just been repaired
        self.monitors = Monitors(None, {}, config.model.learn_in_service)
        self._rig, self._config, self._writes, self._board, self._log = rig, config, writes, board, log
        self.loaded = LoadedModel()
        self._version: int | None = None
        self._is_pinned = False
        self._learnable: dict[Kind, int] = {}  # empty until the archive has been read
        self._waiting: int | None = None
        self._to_refit: list[int] = []
        # Each of these is the state of the archive for which something was last read or written.
        self._loaded_for: object = None
        self._earlier_for: object = None
        self._overhauled_for: object = None
        self._to_refit_for: object = None
        self._reported_for: object = None

    @property
    def model(self) -> BreakerModel | None:
        return self.loaded.model

    def start(self, pinned: LoadedModel | None, is_bench: bool) -> None:
        """Load the first model. A model file holds for the whole run, and a bench model until one is approved."""
        if pinned:
            self._is_pinned = True
            self._use_unarchived(pinned)
        elif is_bench and not self._writes.read(model_versions.active):
            from daqmon.rig.simulated import bench_model  # a field daemon never loads the simulator

            try:
                model = bench_model(self._config, self._rig.sensors)
                summary = "bench model, trained on simulated operations"
                self._use_unarchived(LoadedModel(model, None, model_document(model), summary))
            except DaqmonError as error:
                self.loaded = LoadedModel(trouble=str(error))
        self.refresh()

    @property
    def status(self) -> ModelStatus:
        model, learned = self.model, self._learnable.get(Kind.OPENING, 0)
        if model is None and self.loaded.trouble:
            return ModelStatus(state=ModelState.UNUSABLE, has_trouble=True)
        if model is None:
            state = ModelState.LEARNING if self._learnable else ModelState.UNKNOWN
            return ModelStatus(state=state, learned=learned, waiting=self._waiting)
        parts = filter(None, (*model.openings, *model.closings))
        lacks_temperature = any(part.reference.nominal.temperature_c is None for part in parts)
        return ModelStatus(
            state=ModelState.IN_FORCE,
            version=self._version,
            method=model.settings.method,
            outdated=model.outdated,
            ignores_thermometer=lacks_temperature and self._config.conditions.temperature_file is not None,
            learning_sensors=tuple(self._rig.sensors[index].name for index in self._sensors_learning),
            has_trouble=self.loaded.trouble is not None,
            judges_closings=all(model.part(index, Kind.CLOSING) for index in range(len(model.sensors))),
            learned=learned,
            waiting=self._waiting,
        )

    def why_unjudged(self, kind: Kind) -> str:
        """The reason to give for a pole that no model judges: what is wrong, or how far learning has come."""
        if self.loaded.trouble:
            return f"the model is unusable: {self.loaded.trouble}"
        if not self._learnable:
            return "no model could be read"
        if kind is Kind.CLOSE_OPEN:
            return "no approved model, and the opening of a close-open is not learned from"
        return learning(1 + self._learnable[Kind.OPENING if kind is Kind.OPENING else Kind.CLOSING])

    def refresh(self) -> None:
        """Load a model that another process has activated. Acquisition runs on meanwhile."""
        self._writes.read(self._refit_one)
        self._writes.read(self._follow_archive)
        self._board.set(AlarmChange(MODEL, self.loaded.trouble, time.time()))

    def learn(self) -> None:
        """Bring the monitors up to date with the archive, and report there what they have learned."""
        if self.monitors.model is not self.model or self.monitors.earlier is not self.earlier:
            self.monitors = Monitors(self.model, self.earlier, self._config.model.learn_in_service)
        if not self._writes.read(self.monitors.follow):
            return
        # This also fits each monitor's model now, so that the next operation need not wait for it.
        reports = [(self._rig.sensors[sensor].name, kind, one.experience()) for sensor, kind, one in self.monitors]
        learned = (self._writes.file_id, self._version, reports)
        if self._version and self._reported_for != learned:
            self._writes.attempt(partial(facts.put_experience, model_version=self._version, reports=reports))
            self._reported_for = learned

    @property
    def _sensors_learning(self) -> list[int]:
        return self.model.sensors_learning if self.model else list(range(len(self._rig.sensors)))

    def _refit_one(self, db: Db) -> None:
        """Refit one model of an earlier release, the active one first, so that no call takes long."""
        with _unless_damaged():
            if self._to_refit_for != self._writes.file_id:  # only an archive of an earlier release has any
                self._to_refit = model_versions.of_older_formats(db)
                self._to_refit_for = self._writes.file_id
            if self._to_refit:
                migration.refit(db, self._to_refit.pop(0))

    def _follow_archive(self, db: Db) -> None:
        version, baseline_id = model_versions.active(db), baselines.current(db)
        # The same number may mean another model in an archive that has been replaced.
        active = (version, self._writes.file_id) if version else None
        is_changed = not self._is_pinned and self._loaded_for != active
        if is_changed:
            self.loaded = self._load(db, version) if version else LoadedModel()
            self._version, self._loaded_for = version, active
        sensors, period = self._rig.sensors, (version, baseline_id, self._writes.file_id)
        if self._earlier_for != period:
            self.earlier = {}
            with _unless_damaged():
                self.earlier = earlier_parts(db, len(sensors), self._sensors_learning)
            self._earlier_for = period
        state = (period, defects.revision(db))
        if self._overhauled_for != state:
            self.overhauled = tuple(one for one in self._sensors_learning if is_overhauled(db, sensors[one].name))
            self._overhauled_for = state
        needs_model = self._sensors_learning and not self.loaded.trouble
        self._waiting = model_versions.awaiting_approval(db) if needs_model else None
        self._learnable = {kind: verdicts.learnable(db, kind) for kind in LEARNED_KINDS}
        if is_changed:
            self._log.info("model", model=str(self.status), baseline=baseline_id)

    def _load(self, db: Db, version: int) -> LoadedModel:
        try:
            document = model_versions.document(db, version)
            model = parse_model(document, f"model {version}")
            if model.simulated and not self._rig.simulated:
                raise DaqmonError(f"model {version} was trained on simulated data")
        except DaqmonError as error:
            return LoadedModel(trouble=f"{error}; activate another model")
        return self._for_the_rig(LoadedModel(model, None, document, f"model {version} of an earlier archive"))

    def _use_unarchived(self, whole: LoadedModel) -> None:
        self.loaded = self._for_the_rig(whole)
        self._version = self._writes.attempt(self.loaded.version_in)

    def _for_the_rig(self, whole: LoadedModel) -> LoadedModel:
        """As much of a model as suits the rig."""
        model = whole.model
        if model is None:
            return whole
        sensors, source, window_ms = self._rig.sensors, self._rig.device.source, self._config.trigger.window_ms
        if model.window_ms > window_ms:
            return LoadedModel(
                trouble=f"the model needs {model.window_ms:g} ms of each operation, and only {window_ms:g} ms are"
                f" captured; set trigger.window_ms = {model.window_ms:g}, or activate another model"
            )
        usable, trouble = model.for_sensors(sensors, source), None
        if refusal := model.refusal(sensors, source):
            changed = model.changed_sensors(sensors) if usable else []
            options = "".join(f" --sensor {shell_word(sensors[index].name)}" for index in changed)
            trouble = f"{refusal}; correct the configuration, or start again with `daqmon baseline new{options}`"
        digest = model_versions.digest(whole.document) if usable else ""
        return replace(whole, model=usable, trouble=trouble, digest=digest)
