"""What the first release stored, as it left it. All of it is synthetic.

`station-1`: a three-pole breaker's configuration and state directory, with labels, alarms, two models and one rescue
file, and in `said.json` what that release's commands printed of it. `models-1`: a model file of each method, some
recordings, and in `verdicts.json` what that release's `diagnose` said of them.
"""

import tarfile
from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "daqmon/stored"


def unpack(name, folder):
    with tarfile.open(_FOLDER / f"{name}.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return folder
