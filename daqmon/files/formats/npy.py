"""NumPy files. Pickles are never loaded."""

import zipfile
from pathlib import Path

import numpy as np

from daqmon.files.limits import refuse_if_it_expands, refuse_if_too_many
from daqmon.files.recording import Recording
from daqmon.files.variables import from_variables


def read_npy(path: Path) -> Recording:
    array = np.load(path, mmap_mode="r")
    return from_variables({name: array[name] for name in array.dtype.names} if array.dtype.names else {"": array})


def read_npz(path: Path) -> Recording:
    with zipfile.ZipFile(path) as archive:
        refuse_if_too_many(0, len(archive.infolist()))
        refuse_if_it_expands(sum(member.file_size for member in archive.infolist()))
    with np.load(path) as file:
        return from_variables(dict(file))
