"""Signal analysis and classifiers for a circuit breaker's vibration: arrays in, diagnoses out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from daqmon_models.diagnosis import Diagnosis as Diagnosis
    from daqmon_models.estimator import BreakerClassifier as BreakerClassifier
    from daqmon_models.features.aligner import Alignment as Alignment
    from daqmon_models.features.aligner import Template as Template
    from daqmon_models.features.aligner import align as align
    from daqmon_models.features.levels import lsvd as lsvd
    from daqmon_models.monitor import BreakerMonitor as BreakerMonitor
    from daqmon_models.papers.segment_oro import OroClassifier as OroClassifier
    from daqmon_models.papers.segment_oro import SegmentStatistics as SegmentStatistics
    from daqmon_models.papers.segment_oro import segment_statistics as segment_statistics
    from daqmon_models.papers.vmd_mlc import MultiLayerClassifier as MultiLayerClassifier
    from daqmon_models.papers.vmd_mlc import VmdLsvd as VmdLsvd
    from daqmon_models.signal.coil import coil_signature as coil_signature
    from daqmon_models.signal.decomposition import Decomposition as Decomposition
    from daqmon_models.signal.decomposition import choose_modes as choose_modes
    from daqmon_models.signal.decomposition import vmd as vmd
    from daqmon_models.waveform import Conditions as Conditions

_NAMES_BY_MODULE = {
    "waveform": ("Conditions",),
    "diagnosis": ("Diagnosis",),
    "estimator": ("BreakerClassifier",),
    "features.aligner": ("Alignment", "Template", "align"),
    "features.levels": ("lsvd",),
    "monitor": ("BreakerMonitor",),
    "papers.segment_oro": ("OroClassifier", "SegmentStatistics", "segment_statistics"),
    "papers.vmd_mlc": ("MultiLayerClassifier", "VmdLsvd"),
    "signal.coil": ("coil_signature",),
    "signal.decomposition": ("Decomposition", "choose_modes", "vmd"),
}
__all__ = sorted(name for names in _NAMES_BY_MODULE.values() for name in names)


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a stored diagnosis does not wait a second for SciPy.
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
