"""`daqmon demo`, apart from its page."""

import os
import signal

from tests.support.processes import Process


def test_the_demo_says_when_its_daemon_has_died(tmp_path):
    with Process("demo", "--port", 0, env={"TMPDIR": str(tmp_path)}) as demo:
        demo.wait_for_text("serving")
        os.kill(demo.child("--simulate"), signal.SIGKILL)
        assert demo.wait() == 1
        assert "the demo's daemon has died" in demo.output
