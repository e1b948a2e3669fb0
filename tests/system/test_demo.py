"""`daqmon demo`, apart from its page."""

import os
import signal
from pathlib import Path

from tests.support.processes import Process, until


def test_the_demo_says_when_its_daemon_has_died(tmp_path):
    with Process("demo", "--port", 0, env={"TMPDIR": str(tmp_path)}) as demo:
        children = Path(f"/proc/{demo.popen.pid}/task/{demo.popen.pid}/children")
        demo.wait_for_text("serving")
        os.kill(int(until(children.read_text)), signal.SIGKILL)
        assert demo.wait() == 1
        assert "the demo's daemon has died" in demo.output
