"""What earlier releases stored, as they left it. All of it is synthetic.

`station-1`: a three-pole breaker's configuration and state directory, with labels, alarms, two models and one rescue
file, and in `said.json` what that release's commands printed of it. `models-1`: a model file of each method, some
recordings, and in `verdicts.json` what that release's `diagnose` said of them.

`station-2`: the same from the second release (schema 2), for two poles with a digital trigger. Its two models know
openings and closings. Event 21 is a labelled jam on B, with a normal opening since; 24 is an acknowledged faulty
closing on A, with no closing since; 25 (a jam on B) and 26 (no movement on A) have open alarms. The daemon was killed
while its archive was locked, with a faulty opening on A in the rescue file.

`station-3`: the same from the third release (schema 3), with one model. Event 11 is a labelled and repaired jam on A,
and 12 an acknowledged jam on B. Maintenance is still on, and 14 is a failure of A in it that latched nothing. The
rescue file holds a faulty opening on A.

`serve-3`: an archive of the third release with the folder of its `serve`. No master has confirmed any of 14 events. The
outbox has sent a jam, and still holds a failure to move and a failure of the device.

`sister-2`: a model file of format 2, from twenty healthy openings, with one example of each of the simulator's faults
from a sister.

`model-3` and `model-4`: a model file of that format, from ten healthy openings and one jam.
"""

import tarfile
from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "daqmon/stored"


def unpack(name, folder):
    with tarfile.open(_FOLDER / f"{name}.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return folder
