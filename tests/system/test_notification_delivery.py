"""Notifications from a real `serve`, to a real mail server and a webhook."""

import os
import random
import re
import signal
import threading
import time
from contextlib import ExitStack

from tests.support import load
from tests.support.masters import Dnp3Master
from tests.support.processes import until
from tests.support.receivers import TOKEN, MailServer, Webhook
from tests.support.scripted import ScriptedDaemon
from tests.support.serving import Served, serve, serving

QUICK = (
    "from daqmon.outputs.notify import sender, collector\n"
    "sender.BREAKER_GAP_S = sender._LONGEST_RETRY_S = sender._FIRST_RETRY_S = 0.1\n"
    "collector.GRACE_S['daemon'] = 0.1\n"
    "import apprise; apprise.NotifyBase.request_rate_per_sec = 0\n"
)
# Stands in for systemd. Each `serve` is forked with its imports done, and dies with this process.
RESTARTING = """
import ctypes, os, apprise, daqmon.serve.server
apprise.Apprise.instantiate("json://127.0.0.1")
for _ in range(100):
    if not os.fork():
        ctypes.CDLL(None).prctl(1, 9)
        print("pid", os.getpid(), flush=True)
        break
    os.wait()
"""


def test_a_fault_and_a_dead_daemon_reach_mail_and_a_webhook_that_fails_and_recovers(station, model_file, tmp_path):
    with MailServer() as mail, Webhook() as hook:
        hook.status = 503
        station.configure(breaker="CB7 <b>")
        daemon = station.start("--model", model_file)
        environment = {"DAQMON_NOTIFY": hook.url, "XDG_STATE_HOME": str(tmp_path / "home")}
        served = serve(station, "--notify", mail.url, env=environment, patch=QUICK)
        station.operate("core_jam")
        until(lambda: mail.mails and served.metrics()["daqmon_notifications_failing"] == 1, "the mail")
        assert mail.mails[0]["Subject"] == "CB7 <b>: breaker alarm (event 1)"
        assert "core_jam" in mail.mails[0].get_body(("plain",)).get_content()
        assert all("<b>" not in part.get_content() for part in mail.mails[0].walk() if "html" in part["Content-Type"])
        assert served.metrics()["daqmon_notifications_waiting"] >= 1
        shown = served.get("/")[1].decode() + served.get("/metrics")[1].decode()
        assert "Notifications are failing" in shown

        daemon.kill()
        until(lambda: len(mail.mails) == 2, "the daemon's death")
        hook.status = 200
        hook.wait_for("the daemon is not running")
        assert hook.titles == [one["Subject"] for one in mail.mails]
        until(lambda: served.metrics()["daqmon_notifications_failing"] == 0, "the metric to clear")
        assert b"Notifications are failing" not in served.get("/")[1]
        assert served.process.stop() == 0
    kept = "".join(path.read_text() for path in (tmp_path / "home/daqmon-serve").rglob("*.json"))
    assert kept
    assert "are failing" in served.process.output
    assert not re.search(f"hunter|{TOKEN}", shown + kept + served.process.output)


# Each access to a file waits for as long as the marker exists, as on a disk that has stopped answering.
HANGING_DISK = """
import os, sys, time
from daqmon.outputs import metrics, state_file
from daqmon.outputs.notify import collector
from daqmon.status import archive_reader
archive_reader.DISK_TIMEOUT_S = metrics._TIMEOUT_S = state_file.WRITE_TIMEOUT_S = 2
collector.GRACE_S["reading the archive"] = 0.1
def hang(event, arguments):
    while event in ("open", "sqlite3.connect") and {folder!r} in str(arguments[0]) and os.path.exists({marker!r}):
        time.sleep(0.05)
sys.addaudithook(hang)
"""


def test_a_hung_disk_is_a_monitor_failure_in_every_output_until_it_answers(tmp_path):
    state, marker = tmp_path / "state", tmp_path / "hung"
    patch = HANGING_DISK.format(folder=str(state), marker=str(marker))  # the outbox is on that disk too
    with ScriptedDaemon(state) as daemon, Webhook() as hook, ExitStack() as stack:
        process = stack.enter_context(serving(state, "--notify", hook.url, "--dnp3-port", 0, patch=patch))
        served = Served.by(process)
        master = stack.enter_context(Dnp3Master(served.dnp3_port))
        daemon.operate("core_jam")
        hook.wait_for("event 1")
        marker.touch()
        for _ in range(8):  # more readers of the page than it has threads
            stack.enter_context(load.connect(served.port)).sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        hook.wait_for("the disk does not answer")
        assert hook.titles[-1] == "CB7: monitor failed (reading the archive)"
        assert served.metrics()["daqmon_monitor_failed"] == 1
        assert b"the disk does not answer" in served.get("/")[1]
        until(lambda: master.read()["Binary", 1].value, "monitor_failed")
        assert master.read()["Binary", 0][1:3] == (True, False)  # the alarm is kept, and is invalid
        marker.unlink()
        hook.wait_for("monitor recovered")
        until(lambda: master.read()["Binary", 0].valid and not served.metrics()["daqmon_monitor_failed"], "recovery")
        marker.touch()
        assert process.stop() == 0


def test_killing_serve_during_100_alarms_loses_none_and_a_plain_restart_repeats_none(tmp_path):
    def pids():
        return [int(pid) for pid in re.findall(r"pid (\d+)", process.output)]

    def restart(how):
        with killing:
            before = pids()
            os.kill(before[-1], how)
            until(lambda: len(pids()) > len(before), "a new serve")

    def told():
        return set(map(int, re.findall(r"event (\d+)", hook.text)))

    def kill_before_the_answer():
        hook.on_message = lambda: None
        hook.messages.pop()  # and the message is lost on its way
        restart(signal.SIGKILL)

    chance, killing, state = random.Random(16), threading.Lock(), tmp_path / "state"
    with ScriptedDaemon(state) as daemon, Webhook() as hook:
        words = ("--notify", hook.url, "--serve-dir", tmp_path / "sent")
        with serving(state, *words, patch=QUICK + RESTARTING) as process:
            Served.by(process)
            for number in range(1, 101):
                if number % 25 == 0:
                    hook.on_message = kill_before_the_answer
                daemon.operate("no_movement" if number % 10 == 0 else "core_jam")
                if chance.random() < 0.3:
                    daemon.acknowledge()
                if number % 25 and chance.random() < 0.15:
                    time.sleep(chance.uniform(0, 0.4))
                    restart(signal.SIGKILL)
            until(lambda: told() == set(range(1, 101)), lambda: set(range(1, 101)) - told())
            assert len(pids()) > 10

            def stop_before_the_answer():
                hook.on_message = lambda: None
                os.kill(pids()[-1], signal.SIGTERM)
                time.sleep(0.2)

            daemon.operate("core_jam")
            hook.wait_for("event 101")
            before, hook.on_message = len(pids()), stop_before_the_answer
            daemon.operate("core_jam")
            until(lambda: len(pids()) > before, "a new serve")
            daemon.operate("core_jam")
            hook.wait_for("event 103")
            assert hook.text.count("event 102") == 1
