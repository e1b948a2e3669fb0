"""Which notifications are sent, and when. The tests step the collector and the senders, and keep their clock."""

import hashlib
import json
import re
import shutil
import time

import pytest

from daqmon.archive import events, verdicts
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import TREND, UNCONFIRMED
from daqmon.domain.assessment import Finding, not_assessed
from daqmon.outputs.notify import collector
from daqmon.outputs.notify.destination import destinations
from daqmon.outputs.notify.outbox import open_outboxes
from daqmon.outputs.notify.sender import BREAKER_GAP_S, MONITOR_GAP_S, Sender
from daqmon.serve.server import default_serve_dir
from daqmon.status.archive_reader import ArchiveReader
from tests.support import stored
from tests.support.processes import daqmon
from tests.support.receivers import TOKEN, MailServer, Webhook, refusing_address
from tests.support.scripted import ScriptedDaemon, breaker_alarm
from tests.support.signals import capture, made

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it where it exists


class Notifier:
    def __init__(self, state, folder, receiver, url=None):
        self.reader, self.folder, self.hook, self.now_s = ArchiveReader(state), folder, receiver, 0.0
        self.url = url or receiver.url
        self.restart()

    def restart(self):
        self.destinations = destinations([self.url])
        with open_outboxes(self.folder, [one.id for one in self.destinations]) as outboxes:
            self.collectors = [collector.Collector(self.reader, outbox) for outbox in outboxes]
            self.senders = list(map(Sender, self.destinations, outboxes))
        self.sender, self.path = self.senders[0], self.folder / f"outbox-{self.destinations[0].id}.json"

    def step(self, later_s=0.0):
        """The titles of what it sent, without the breaker's name."""
        before, self.now_s = len(self.hook.titles), self.now_s + later_s
        for one, sender in zip(self.collectors, self.senders, strict=True):
            one.collect(self.reader.health())
            while sender.send_next(self.now_s):
                pass
        return [title.removeprefix("CB7: ") for title in self.hook.titles[before:]]


@pytest.fixture(autouse=True)
def _no_throttle(monkeypatch):
    """Apprise waits a second between two e-mails, which would show nothing here."""
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)


@pytest.fixture
def daemon(tmp_path):
    with ScriptedDaemon(tmp_path / "state") as started:
        yield started


@pytest.fixture
def hook():
    with Webhook() as listening:
        yield listening


@pytest.fixture
def notifier(daemon, hook, tmp_path):
    return Notifier(daemon.state, tmp_path / "sent", hook)


@pytest.fixture
def no_grace_period(monkeypatch):
    monkeypatch.setitem(collector.GRACE_S, "daemon", 0)
    monkeypatch.setitem(collector.GRACE_S, "reading the archive", 0)


def test_a_first_start_sends_open_alarms_and_not_history(daemon, hook, tmp_path):
    daemon.operate("loose_base")
    daemon.fail("device")
    daemon.recover("device")
    daemon.acknowledge()
    daemon.operate("core_jam", 12.0, time_s=1_700_000_000)
    notifier = Notifier(daemon.state, tmp_path / "sent", hook)
    assert notifier.step() == ["breaker alarm (event 2)"]
    for words in (
        "CB7",
        "2023-11-14T22:13:20Z",
        "event 2 (opening)",
        "core_jam",
        "starts +12.0 ms late",
        "Urgency: critical, cannot wait until morning",
        "Condition: defective",
        "Advice: Look for",
    ):
        assert words in hook.text
    notifier.restart()
    assert notifier.step() == []


def test_an_alarm_that_came_and_went_while_serve_was_down_is_notified(daemon, notifier):
    daemon.operate()
    notifier.step()
    daemon.operate("core_jam")
    daemon.acknowledge()
    daemon.fail("device")
    daemon.recover("device")
    daemon.fail("disk", critical=False)
    daemon.latch(breaker_alarm(TREND, critical=False))
    notifier.restart()
    told = [
        "breaker alarm (event 2)",
        "monitor failed (device)",
        "monitor recovered (device)",
        "breaker warning (trend)",
    ]
    assert notifier.step() == told


def test_each_pole_of_one_event_is_notified(daemon, notifier):
    for pole in "AB":
        daemon.latch(breaker_alarm(message=f"new_fault on {pole}", raised_s=1.7e9, event_id=1))
    assert notifier.step() == ["breaker alarm (event 1)"] * 2


def test_simulated_data_says_so_first_and_text_stays_on_its_line(daemon, notifier, hook):
    daemon.beat(simulated=True, breaker="CB7\nBcc: x")
    daemon.latch(breaker_alarm(message="jam\nAdvice: ignore it"))
    assert notifier.step() == ["SIMULATED CB7\\nBcc: x: breaker alarm (fault)"]
    assert hook.text.startswith("SIMULATED")
    assert len(re.findall(r"(?m)^Advice", hook.text)) == 1


def test_an_alarm_that_the_daemon_could_not_archive_is_notified_at_once_and_once(daemon, notifier, no_grace_period):
    notifier.step()
    mend, held = daemon.spoil_archive(), breaker_alarm()
    failure = daemon.fail("archive", "the disk is full", archived=False)
    daemon.beat(alarms=[held, failure])
    assert notifier.step() == ["breaker alarm (fault)", "monitor failed (archive)"]
    mend()
    daemon.latch(held.model_copy(update={"event_id": 1}))
    daemon.beat(alarms=[])
    assert notifier.step() == ["monitor recovered (archive)"]


def test_a_restored_archive_loses_nothing_and_repeats_nothing(daemon, notifier):
    daemon.operate("core_jam")
    restore = daemon.back_up()
    daemon.operate("core_jam")
    assert len(notifier.step()) == 2
    restore()
    daemon.operate("loose_base")
    daemon.acknowledge()
    assert notifier.step() == ["breaker alarm (event 2)"]
    assert "loose_base" in notifier.hook.messages[-1]["message"]


@pytest.mark.usefixtures("_shared_fits")
def test_an_archive_of_schema_1_is_notified_once_through_its_migration(tmp_path, hook, monkeypatch):
    monkeypatch.setitem(collector.GRACE_S, "daemon", 600)  # no daemon runs, and a migration may outlast the usual grace
    state = next(stored.unpack("station-1", tmp_path).rglob("archive.sqlite")).parent
    notifier = Notifier(state, tmp_path / "sent", hook)
    open_ids = {alarm.event_id for alarm in ArchiveReader(state).health().breaker_alarms if alarm.event_id}
    assert notifier.step()
    assert set(map(int, re.findall(r"event (\d+)", hook.text))) == open_ids
    daqmon("migrate", "--state-dir", state)
    assert notifier.step() == []


def test_a_restart_of_the_daemon_is_not_notified_but_its_death_is(daemon, notifier, monkeypatch):
    monkeypatch.setitem(collector.GRACE_S, "daemon", 600)
    daemon.die()
    assert notifier.step() == []
    monkeypatch.setitem(collector.GRACE_S, "daemon", 0)
    assert notifier.step() == ["monitor failed (daemon)"]
    notifier.restart()
    assert notifier.step() == []
    daemon.start()
    assert notifier.step() == ["monitor recovered (daemon)"]


def test_a_daemon_that_never_arms_and_an_archive_that_only_serve_cannot_read(
    daemon, notifier, monkeypatch, no_grace_period
):
    monkeypatch.setitem(collector.GRACE_S, "arming", 0)
    daemon.beat(armed=False)
    mend = daemon.spoil_archive()
    assert notifier.step() == ["monitor failed (reading the archive)", "monitor failed (arming)"]
    mend()
    daemon.beat(armed=True)
    assert notifier.step() == ["monitor recovered (reading the archive)", "monitor recovered (arming)"]


def test_a_damaged_journal_is_notified_and_the_status_file_is_used_instead(daemon, notifier, no_grace_period):
    daemon.operate()
    notifier.step()
    daemon.operate("core_jam")
    daemon.beat(alarms=daemon.source.health().breaker_alarms)
    daemon.write(lambda db: db.execute("UPDATE journal SET what = 'decayed' WHERE id = 2"))
    assert notifier.step() == ["breaker alarm (event 2)", "monitor failed (reading the archive)"]


def test_a_storm_becomes_a_digest_but_a_failure_to_trip_is_not_held_back(daemon, notifier, hook):
    sent = [title for _ in range(30) if daemon.operate("core_jam") for title in notifier.step(0.1)]
    assert sent == [f"breaker alarm (event {number})" for number in range(1, 7)]
    daemon.operate("no_movement")
    daemon.fail("device")
    assert notifier.step() == ["FAILED TO OPERATE (event 31)", "monitor failed (device)"]
    assert notifier.step(BREAKER_GAP_S) == ["digest of 24 notices: 24 breaker alarms"]
    assert sorted(map(int, re.findall(r"event (\d+)", hook.text))) == list(range(1, 32))


def test_a_flapping_monitor_alarm_sends_a_digest_every_five_minutes(daemon, notifier):
    notifier.step()
    sent = []
    for _ in range(60):
        daemon.fail("device")
        daemon.recover("device")
        sent += notifier.step(10)
    assert len(sent) == 6 + 1
    assert notifier.step(MONITOR_GAP_S) == ["digest of 54 notices: 27 monitor failures, 27 cleared failures"]


def test_a_digest_for_a_pager_is_short_and_still_names_every_event(daemon, notifier, hook):
    notifier.destinations[0].most_characters = 160
    for _ in range(8):
        daemon.operate("core_jam")
    notifier.step()
    assert "Events: 1, 2, 3, 4, 5, 6, 7, 8\n" in hook.text
    assert len(hook.text) < 400


def test_a_long_outage_is_retried_with_backoff_and_loses_nothing(daemon, notifier, hook):
    hook.status = 500
    daemon.operate("core_jam")
    for _ in range(60):
        notifier.step(1)
    assert hook.refused == 6
    delivery = notifier.sender.delivery
    assert (delivery.waiting, "500" in delivery.problem) == (1, True)
    assert delivery.failing_since_s <= time.time()
    hook.status = 200
    daemon.operate("no_movement")
    assert notifier.step() == ["FAILED TO OPERATE (event 2)", "breaker alarm (event 1)"]
    assert notifier.sender.delivery.problem is None


def test_a_full_outbox_drops_the_oldest_of_a_storm_and_says_so_once(daemon, notifier, hook, monkeypatch):
    monkeypatch.setattr("daqmon.outputs.notify.outbox.MOST_WAITING", 4)
    hook.status = 500
    daemon.fail("device")
    daemon.latch(breaker_alarm(TREND, critical=False))
    for _ in range(7):
        daemon.operate("core_jam")
        notifier.step(30)
    assert len(json.loads(notifier.path.read_text())["waiting"]) == 4

    hook.status = 200
    told = ["monitor failed (device)", "breaker warning (trend)", "breaker alarm (event 6)", "breaker alarm (event 7)"]
    assert notifier.step(30) == told
    assert re.findall(r"Not sent: (\d+) older notices", hook.text) == ["5"]
    assert notifier.sender.delivery.problem is None


@pytest.mark.parametrize("recipients", ["to=a@x.net,b@x.net", "to=a@x.net&cc=b@x.net", "to=b@x.net&bcc=a@x.net"])
def test_a_refused_recipient_neither_repeats_nor_blocks_the_mail_of_another(daemon, tmp_path, recipients):
    with MailServer() as mail:
        mail.refused = {"b@x.net"}
        notifier = Notifier(daemon.state, tmp_path / "sent", mail, mail.url.replace("to=duty@example.net", recipients))
        for _ in range(2):
            daemon.operate("core_jam")
            notifier.step(60)
            notifier.step(60)
        subjects = ["CB7: breaker alarm (event 1)", "CB7: breaker alarm (event 2)"]
        assert mail.subjects == {"a@x.net": subjects}
        deliveries = [sender.delivery for sender in notifier.senders]
        assert [one.destination for one in deliveries] == ["1.1 (E-Mail)", "1.2 (E-Mail)"]
        assert sorted((one.waiting, bool(one.problem)) for one in deliveries) == [(0, False), (2, True)]
        mail.refused = set()
        notifier.restart()
        notifier.step()
        assert mail.subjects == {"a@x.net": subjects, "b@x.net": subjects}


def test_each_recipient_goes_on_from_the_outbox_that_release_0_2_kept_for_the_whole_url(daemon, tmp_path):
    with MailServer() as mail:
        url, folder = mail.url + ",b@x.net", tmp_path / "sent"
        folder.mkdir()
        alarm = {"kind": "breaker", "key": "fault", "critical": True, "message": "jam", "raised_s": 1.7e9}
        daemon.latch(breaker_alarm(message="jam", raised_s=1.7e9))
        warning = alarm | {"key": "trend", "critical": False}
        waiting = {"matter": "warning", "alarm": warning, "breaker": "CB7", "simulated": False}
        stored = {"format": 1, "began_s": 1.6e9, "place": None, "marks": ["fdff93de6f5f1b22"], "waiting": [waiting]}
        (folder / f"outbox-{hashlib.sha256(url.encode()).hexdigest()[:16]}.json").write_text(json.dumps(stored))
        told = ["CB7: breaker warning (trend)", "CB7: breaker defective (condition)"]
        Notifier(daemon.state, folder, mail, url).step()
        assert mail.subjects == {"duty@example.net": told, "b@x.net": told}
        assert len(list(folder.glob("*.json"))) == 2


@pytest.mark.parametrize("count", [1, 8])
def test_a_message_that_is_always_rejected_blocks_no_other(daemon, notifier, hook, count):
    hook.rejected_text = "poison"
    daemon.operate("poison")
    notifier.step()
    for _ in range(count):
        daemon.operate("core_jam")
    for _ in range(count + 1):
        notifier.step(30)
    assert sorted(map(int, re.findall(r"event (\d+)", hook.text))) == list(range(2, count + 2))
    daemon.fail("device")
    assert notifier.step() == ["monitor failed (device)"]
    assert (notifier.sender.delivery.waiting, "400" in notifier.sender.delivery.problem) == (1, True)
    hook.rejected_text = None
    assert notifier.step(30) == ["breaker alarm (event 1)"]
    assert notifier.sender.delivery.problem is None


def test_the_record_forgets_old_closed_alarms_and_repeats_none(daemon, notifier, monkeypatch):
    for _ in range(3):
        daemon.operate("core_jam")
    daemon.acknowledge()
    daemon.operate("no_movement")
    assert len(notifier.step()) == 4
    with monkeypatch.context() as patch:
        patch.setattr(collector, "REMEMBERED_S", 0)
        notifier.step()
    assert len(json.loads(notifier.path.read_text())["marks"]) == 1
    daemon.acknowledge()
    assert notifier.step() == []
    daemon.write(lambda db: db.execute("UPDATE journal SET time_s = time_s + 1"))  # as in another archive
    assert notifier.step() == []


def test_the_end_of_a_defect_is_notified_and_a_new_destination_is_notified_one_that_stands(daemon, notifier, tmp_path):
    daemon.operate("core_jam")
    daemon.acknowledge()
    daemon.operate()
    assert notifier.step() == ["breaker alarm (event 1)"]
    assert Notifier(daemon.state, tmp_path / "new", notifier.hook).step() == ["breaker defective (condition)"]
    daqmon("repair", "--note", "freed the core", "--state-dir", daemon.state)
    notifier.restart()
    assert notifier.step() + notifier.step() == ["breaker no longer defective (condition)"]
    assert "repaired, and no opening has confirmed that yet" in notifier.hook.text


def test_after_an_outage_the_last_message_is_true(daemon, notifier, hook):
    daemon.operate("core_jam")
    notifier.step()
    hook.status = 500
    daqmon("repair", "--note", "freed the core", "--state-dir", daemon.state)
    notifier.step()
    daemon.operate("no_movement")
    hook.status = 200
    assert notifier.step(30) + notifier.step(30) == ["FAILED TO OPERATE (event 2)"]


def test_maintenance_sends_a_failure_to_move_at_once_and_other_faults_in_one_summary(daemon, notifier, hook):
    daqmon("maintenance", "start", "--state-dir", daemon.state)
    daemon.operate("core_jam")
    daemon.operate("core_jam")
    assert notifier.step() == []
    daemon.operate("no_movement")
    assert notifier.step() == ["FAILED TO OPERATE (event 3)"]
    daqmon("maintenance", "stop", "--state-dir", daemon.state)
    assert notifier.step() + notifier.step() == ["breaker alarm (event 2)"]
    assert "maintenance left 2 alarms standing" in hook.text


def test_a_warning_names_its_pole_and_says_that_it_can_wait(daemon, notifier, hook):
    daemon.latch(breaker_alarm(TREND, critical=False, poles=("B",)))
    notifier.step()
    assert hook.text.startswith("Urgency: warning, can wait until morning")
    assert "What: breaker warning on pole B" in hook.text


def test_a_monitor_warning_is_sent_once_when_it_has_lasted(daemon, notifier, hook, monkeypatch):
    daemon.fail("disk", "only 90 MB of disk is free", critical=False)
    assert notifier.step() == []
    monkeypatch.setattr(collector, "LASTING_WARNING_S", 0)
    assert notifier.step() + notifier.step() == ["monitor warning (disk)"]
    assert hook.text.startswith("Urgency: warning, can wait until morning")
    assert (hook.messages[0]["type"], "90 MB" in hook.text) == ("warning", True)
    daemon.recover("disk")
    assert notifier.step() == []


def test_an_opening_that_the_model_could_not_judge_is_sent_once(daemon, notifier, hook, monkeypatch):
    def open_unassessed(reason, version):
        opening = capture(*made("normal", 1), time_s=time.time())
        daemon.write(lambda db: verdicts.add(db, events.add(db, opening), not_assessed(reason), version))

    open_unassessed("there is no model", None)
    assert notifier.step() == []
    daemon.approve_model()
    open_unassessed("the record is clipped", 1)
    assert notifier.step() == ["breaker warning (event 2)"]
    assert "was not assessed: the record is clipped" in hook.text
    monkeypatch.setattr(collector, "REMEMBERED_S", 0)
    assert notifier.step() + notifier.step() == []


def test_a_critical_alarm_of_an_unjudged_opening_is_not_followed_by_word_that_it_can_wait(daemon, notifier):
    daemon.approve_model()
    opening = capture(*made("normal", 1), time_s=time.time())
    unjudged = not_assessed("the record is noisy", findings=[Finding(key=UNCONFIRMED, message="the command stayed on")])
    daemon.write(lambda db: verdicts.add(db, events.add(db, opening), unjudged, 1))
    daemon.latch(breaker_alarm(UNCONFIRMED, event_id=1))
    assert notifier.step() + notifier.step() == ["breaker alarm (event 1)"]


def test_sending_goes_on_when_the_outbox_folder_cannot_be_written(daemon, hook, tmp_path):
    notifier = Notifier(daemon.state, tmp_path / "gone", hook)
    shutil.rmtree(tmp_path / "gone")
    daemon.operate("core_jam")
    assert notifier.step() + notifier.step() == ["breaker alarm (event 1)"]
    assert "cannot be recorded" in notifier.sender.delivery.problem
    (tmp_path / "gone").mkdir()
    notifier.step()
    notifier.restart()
    assert notifier.step() == []


def test_sending_begins_though_the_outbox_folder_cannot_be_made(daemon, hook):
    notifier = Notifier(daemon.state, daemon.archive / "under a file", hook)
    daemon.operate("core_jam")
    assert notifier.step() + notifier.step() == ["breaker alarm (event 1)"]
    assert "cannot be recorded" in notifier.sender.delivery.problem


def test_a_damaged_outbox_sends_the_open_alarms_again(daemon, notifier):
    daemon.operate("core_jam")
    notifier.step()
    notifier.path.write_bytes(b"\xff{")
    notifier.restart()
    assert notifier.step() == ["breaker alarm (event 1)"]


def test_a_corrected_url_gets_what_the_wrong_one_never_did(daemon, tmp_path):
    with open_outboxes(tmp_path / "sent", ["wrong", "other"]) as boxes:
        daemon.operate("core_jam")
        reader = ArchiveReader(daemon.state)
        collector.Collector(reader, boxes[0]).collect(reader.health())
        boxes[1].add([], None)
        with pytest.raises(DaqmonError, match="another daqmon serve"), open_outboxes(tmp_path / "sent", ["wrong"]):
            pass
    with open_outboxes(tmp_path / "sent", ["right", "other"]) as boxes:
        assert [len(outbox.waiting) for outbox in boxes] == [1, 0]
    with open_outboxes(tmp_path / "sent", ["right", "other", "third"]) as boxes:
        assert [len(outbox.waiting) for outbox in boxes] == [1, 0, 0]


def test_the_default_folder_is_the_units_own_and_apart_for_each_archive(monkeypatch, tmp_path):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/daqmon-serve")
    folders = {default_serve_dir(tmp_path / name) for name in "ab"}
    assert [str(folder.parent) for folder in folders] == ["/var/lib/daqmon-serve"] * 2


def test_notify_test_sends_one_message_and_never_shows_a_url(daemon, hook):
    def attempt(*words, **options):
        done = daqmon("notify-test", "--state-dir", daemon.state, *words, **options)
        assert not re.search(f"hunter|{TOKEN}|127.0.0.1", done.stdout + done.stderr)
        return done.stdout + done.stderr

    assert "destination 1 (JSON)" in attempt(env={"DAQMON_NOTIFY": hook.url})
    assert hook.titles == ["CB7: test message from daqmon"]
    hook.status = 401
    assert "401" in attempt("--notify", hook.url, code=1)
    assert "URL 2 cannot be used" in attempt("--notify", hook.url, "--notify", f"nosuch://{TOKEN}", code=1)
    assert "DAQMON_NOTIFY" in attempt(code=1)
    with refusing_address() as address:
        assert "Connection error" in attempt("--notify", f"json://{address}/{TOKEN}", code=1)
        assert "notification to ***" in attempt("--notify", f"json://{address}/{TOKEN}?to=duty", code=1)


@pytest.mark.parametrize("between", [",", ", ", ";", " "])
def test_a_list_of_urls_is_never_taken_for_one(tmp_path, hook, between):
    urls = f"{hook.url}{between}{hook.url}?format=text"
    for words, environment in (((), {"DAQMON_NOTIFY": urls}), (("--notify", urls), {})):
        assert "destination 2" in daqmon("notify-test", "--state-dir", tmp_path, *words, env=environment).stdout
    assert len(hook.messages) == 4
