"""Read and write a breaker's model file. `daqmon_models.training.model_file` defines the format."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from daqmon.base.errors import DaqmonError
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Channel

if TYPE_CHECKING:
    from daqmon_models.training.model_file import ModelFile

# The functions import the analysis themselves, so that a command which reads no model does not wait for it.


def model_document(model: BreakerModel) -> str:
    """Serialise a model to the text of its file."""
    from daqmon_models.training.model_file import ModelFile, StoredSensor, dumps

    sensors = tuple(StoredSensor(one.name, one.identity, one.range_g, one.low_rate_hz) for one in model.sensors)
    return dumps(ModelFile(sensors, model.openings, model.closings, model.rest_noise_g, model.simulated))


def parse_model(document: str, name: str) -> BreakerModel:
    """Parse the text of a model file. `name` is for error messages."""
    from daqmon_models.training.model_file import loads

    return _model(lambda: loads(document, name))


def read_model(path: Path) -> BreakerModel:
    from daqmon_models.training.model_file import read

    try:
        return _model(lambda: read(path))
    except OSError as error:
        raise DaqmonError(f"cannot read the model {path}: {error.strerror}") from error


def _model(read: Callable[[], "ModelFile"]) -> BreakerModel:
    from daqmon_models.training.model_file import ModelFileError

    try:
        file = read()
    except ModelFileError as error:
        raise DaqmonError(str(error)) from error
    return BreakerModel(
        sensors=tuple(Channel(**asdict(sensor)) for sensor in file.sensors),
        openings=file.openings,
        closings=file.closings,
        rest_noise_g=file.rest_noise_g,
        simulated=file.simulated,
    )
