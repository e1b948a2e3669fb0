"""The earlier place of `load_model`, for `file_import`."""

from daqmon.commissioning.stored_models import load_model

__all__ = ["load_model"]
