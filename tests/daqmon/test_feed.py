import pytest

from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.feed import Feed
from daqmon.status.points import Quality, readings
from tests.support.scripted import ScriptedDaemon, breaker_alarm


@pytest.fixture
def daemon(tmp_path):
    with ScriptedDaemon(tmp_path) as started:
        yield started


def started_feed(state):
    feed = Feed(ArchiveReader(state))
    assert feed.poll() == []
    return feed


def values(changes, point):
    return [change.value for change in changes if change.point == point]


def is_current(feed, daemon):
    def settled(found):
        return {name: (one.value, one.quality) for name, one in found.items() if name not in ("heartbeat", "blind_s")}

    return settled(feed.present) == settled(readings(daemon.source.health()))


def test_an_alarm_that_came_and_went_between_two_polls_keeps_its_time(daemon):
    feed = started_feed(daemon.state)
    assert feed.poll() == []
    daemon.operate("core_jam", 12.0, time_s=1.7e9)
    daemon.acknowledge()
    daemon.operate(time_s=1.7e9 + 60)
    changes = feed.poll()
    assert values(changes, "breaker_alarm") == [1, 0]
    assert values(changes, "last_verdict") == [2, 1]
    assert values(changes, "last_fault") == [2, 0]
    assert values(changes, "operations") == [1, 2]
    assert next(change.time_s for change in changes if change.point == "breaker_alarm") == 1.7e9
    assert is_current(feed, daemon)
    assert feed.poll() == []


def test_a_feed_goes_on_from_its_checkpoint_with_the_changes_that_it_would_have_given(daemon):
    daemon.operate("loose_base", 3.0)
    feed = started_feed(daemon.state)
    resumed = Feed(ArchiveReader(daemon.state), feed.checkpoint, feed.present.values())
    daemon.acknowledge()
    daemon.operate()
    daemon.operate("core_jam")
    daemon.acknowledge()
    changes = resumed.poll()
    assert values(changes, "breaker_alarm") == [0, 1, 0]
    assert changes == feed.poll()
    assert resumed.gaps == 0


def test_a_monitor_failure_does_not_flicker_while_the_status_file_lags_the_archive(daemon):
    feed = started_feed(daemon.state)
    daemon.hold_status()
    alarm = daemon.fail("device", shown=False)
    changes = feed.poll() + feed.poll()
    daemon.beat(alarms=[alarm])
    changes += feed.poll()
    assert [(change.value, change.time_s) for change in changes if change.point == "monitor_failed"] == [
        (1, alarm.raised_s)
    ]
    daemon.recover("device")
    assert values(feed.poll(), "monitor_failed") == [0]


def test_what_happened_while_the_archive_could_not_be_read_is_replayed(daemon):
    feed = started_feed(daemon.state)
    daemon.operate("core_jam")
    daemon.acknowledge()
    mend = daemon.spoil_archive()
    feed.poll()
    assert feed.present["breaker_alarm"].quality is Quality.INVALID
    assert feed.present["operations"].value is None
    mend()
    assert values(feed.poll(), "breaker_alarm")[-2:] == [1, 0]
    assert is_current(feed, daemon)


def test_an_alarm_that_the_daemon_held_is_counted_once_when_it_is_archived(daemon):
    feed, alarm = started_feed(daemon.state), breaker_alarm()
    daemon.beat(alarms=[alarm])
    changes = feed.poll()
    daemon.operate()
    daemon.latch(alarm)
    daemon.beat(alarms=[])
    assert values(changes + feed.poll(), "breaker_alarms") == [1]


@pytest.mark.parametrize("operations_since", [0, 6])
def test_a_restored_archive_is_not_replayed_from_the_old_position(daemon, operations_since):
    restore = daemon.back_up()
    daemon.operate("core_jam")
    feed = started_feed(daemon.state)
    restore()
    for _ in range(operations_since):
        daemon.operate()
    assert values(feed.poll(), "operations") == [operations_since]
    assert feed.gaps == 1
    daemon.operate("core_jam")
    daemon.acknowledge()
    assert values(feed.poll(), "breaker_alarm") == [1, 0]


@pytest.mark.parametrize("damage", ["UPDATE alarms SET kind = 'decayed'", "UPDATE journal SET subject_id = 99"])
def test_a_damaged_alarm_does_not_stop_the_feed(daemon, damage):
    feed = started_feed(daemon.state)
    daemon.operate("core_jam")
    daemon.acknowledge()
    daemon.write(lambda db: db.execute(damage))
    daemon.operate("loose_base")
    daemon.acknowledge()
    assert values(feed.poll(), "breaker_alarm") == [1, 0]
    assert is_current(feed, daemon)


def test_a_dead_daemon_makes_the_breakers_points_invalid_and_keeps_their_values(daemon):
    daemon.operate("core_jam")
    feed = started_feed(daemon.state)
    daemon.die()
    changes = {change.point: (change.value, change.quality) for change in feed.poll()}
    assert changes["breaker_alarm"] == (1, Quality.INVALID)
    assert changes["monitor_failed"] == (1, Quality.GOOD)
    daemon.start()
    daemon.operate("core_jam")
    assert [(one.value, one.quality) for one in feed.poll() if one.point == "operations"] == [(2, Quality.GOOD)]


def test_a_feed_starts_before_there_is_an_archive(tmp_path):
    feed = started_feed(tmp_path)
    assert feed.present["operations"].value is None
    with ScriptedDaemon(tmp_path) as daemon:
        daemon.operate("core_jam", time_s=1.7e9)
        feed.poll()
        assert is_current(feed, daemon)


def test_a_state_directory_that_cannot_be_read_is_a_monitor_failure(daemon):
    feed = started_feed(daemon.state)
    daemon.die()
    (daemon.state / "daemon.status").unlink()
    (daemon.state / "daemon.status").mkdir()
    assert values(feed.poll(), "monitor_failed") == [1]
