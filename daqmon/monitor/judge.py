"""Keep the right model loaded, and let nothing that happens in analysis escape."""

import time
from collections.abc import Callable
from pathlib import Path

from daqmon.archive import baselines, model_versions, verdicts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.config import Config
from daqmon.domain.assessment import Assessment, assess, learning, not_assessed
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture
from daqmon.files.model_file import model_document, parse_model, read_model
from daqmon.monitor.alarm_board import MODEL, AlarmBoard
from daqmon.monitor.ledger import Ledger
from daqmon.monitor.log import Log
from daqmon.monitor.messages import Condition
from daqmon.rig.description import Rig
from daqmon.status.pulse import ModelState, ModelStatus
from daqmon_models.signal.decomposition import never_compile


class Judge:
    def __init__(self, rig: Rig, ledger: Ledger, board: AlarmBoard, log: Log) -> None:
        self.model: BreakerModel | None = None
        self._rig, self._ledger, self._board, self._log = rig, ledger, board, log
        self._trouble: str | None = None
        self._pinned = False
        self._document: tuple[str, model_versions.Review] | None = None
        self._active: int | None = None
        self._version: int | None = None
        self._learned: int | None = None

    def start(self, model_file: Path | None, bench: Config | None) -> None:
        """A model file holds for the whole run. A bench model holds until one is approved."""
        never_compile()
        self._pinned = model_file is not None
        try:
            if model_file:
                self._use_outside(read_model(model_file), f"from the file {model_file.name}")
            elif bench and not self._ledger.read(model_versions.active):
                from daqmon.rig.simulated import bench_model  # a field daemon never loads the simulator

                self._use_outside(bench_model(bench), "bench model, trained on simulated operations")
        except DaqmonError as error:
            self._trouble = str(error)
        self.refresh()

    @property
    def status(self) -> ModelStatus:
        if self._trouble:
            return ModelStatus(state=ModelState.UNUSABLE)
        if self.model:
            return ModelStatus(state=ModelState.IN_FORCE, version=self._version, method=self.model.settings.method)
        if self._learned is None:
            return ModelStatus()
        return ModelStatus(state=ModelState.LEARNING, learned=self._learned)

    def refresh(self) -> None:
        """Takes up an activation made by another process. Acquisition runs on meanwhile."""
        self._ledger.read(self._follow_archive)
        self._board.set(Condition(MODEL, self._trouble, time.time()))

    def _follow_archive(self, db: Db) -> None:
        self._learned = verdicts.learnable(db)
        active = model_versions.active(db)
        if self._pinned or active == self._active:
            return
        document = model_versions.document(db, active) if active else None
        self._active = self._version = active
        self.model = self._trouble = self._document = None
        try:
            model = parse_model(document, f"model {active}") if document else None
            if model and model.simulated and not self._rig.simulated:
                raise DaqmonError(f"model {active} was trained on simulated data")
            if model and document:
                self._use(model, document, f"model {active} of an earlier archive")
        except DaqmonError as error:
            self._trouble = f"{error}; activate another model"
        self._log.info("model", model=str(self.status), baseline=baselines.current(db))

    def _use(self, model: BreakerModel, document: str, summary: str) -> None:
        if refusal := model.refusal(self._rig.sensors, self._rig.device.source):
            self._trouble = f"{refusal}; correct the configuration, or start again with `daqmon baseline new`"
        else:
            self.model, self._document = (
                model,
                (document, model_versions.Review(summary=summary, simulated=model.simulated)),
            )

    def _use_outside(self, model: BreakerModel, summary: str) -> None:
        self._use(model, model_document(model), summary)
        self._version = self._ledger.attempt(self.version_finder())

    @property
    def digest(self) -> str:
        return model_versions.digest(self._document[0]) if self._document else ""

    def version_finder(self) -> Callable[[Db], int | None]:
        """Gives the version of the model now in use, however late it is called and even in a replaced archive."""
        document = self._document
        return lambda db: model_versions.keep(db, *document, author="daqmon run") if document else None

    def assess(self, capture: Capture) -> Assessment:
        if self._trouble:
            without_model = f"the model is unusable: {self._trouble}"
        else:
            without_model = "no model could be read" if self._learned is None else learning(self._learned + 1)
        try:
            return assess(capture, self.model, without_model)
        except Exception as error:  # noqa: BLE001 (one capture must not stop the rest)
            return not_assessed(f"the analysis failed: {type(error).__name__}: {error}")
