"""Vibration monitor for high-voltage circuit breakers.

`read_recording`, `read_folder` and `read_operations` give recordings and archived operations as NumPy arrays.
"""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"
__all__ = ["LabelledRecords", "Operation", "Record", "read_folder", "read_operations", "read_recording"]


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that `daqmon --help` does not load NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'daqmon' has no attribute {name!r}")
    return getattr(import_module("daqmon.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
