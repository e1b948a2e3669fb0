import re
import subprocess
import sys
from pathlib import Path

import pytest

UNITS = Path(__file__).parents[2] / "systemd"


@pytest.fixture(params=["daqmon.service", "daqmon-serve.service"])
def unit(request, tmp_path):
    """Pointed at this installation's command, which must exist for it to verify."""
    copy = tmp_path / request.param
    copy.write_text((UNITS / request.param).read_text().replace("/opt/daqmon/bin", str(Path(sys.executable).parent)))
    copy.chmod(0o644)
    return copy


def test_systemd_finds_nothing_wrong(unit, program):
    words = [program("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_its_exposure_is_low(unit, program):
    most = 1.5 if unit.name == "daqmon-serve.service" else 3.0
    report = subprocess.check_output([program("systemd-analyze"), "security", "--offline=true", unit], text=True)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= most
