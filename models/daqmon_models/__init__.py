"""Signal analysis and classifiers: arrays in, diagnoses out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from daqmon_models.signal.coil import coil_signature
    from daqmon_models.signal.decomposition import Decomposition, choose_modes, vmd

__all__ = ["Decomposition", "choose_modes", "coil_signature", "vmd"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a stored diagnosis does not wait a second for SciPy.
    if name in __all__:
        module = "coil" if name == "coil_signature" else "decomposition"
        return getattr(import_module(f"daqmon_models.signal.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
