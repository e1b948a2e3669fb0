"""What a release kept in the folder of `serve` opens whole."""

import pytest

from daqmon.outputs.notify.collector import Collector
from daqmon.outputs.notify.outbox import Outbox
from daqmon.outputs.poller import Poller
from daqmon.status.archive_reader import ArchiveReader
from tests.support import stored


@pytest.fixture
def state(tmp_path):
    return stored.unpack("serve-3", tmp_path)


def test_a_master_gets_the_events_that_it_had_not_confirmed_and_is_told_of_no_loss(state):
    log = Poller(ArchiveReader(state), state / "serve/scada-events.json", ["DNP3 1"]).log
    cursor = log.cursors["DNP3 1"]
    changes = log.unconfirmed(cursor)
    assert [change.serial for change in changes[:14]] == list(range(1, 15))
    assert ("no_movement", 1_700_000_060) in [(change.reading.point, change.reading.time_s) for change in changes]
    assert cursor.losses == 0


def test_an_outbox_keeps_what_was_waiting_and_repeats_nothing(state):
    [path] = state.glob("serve/outbox-*.json")
    outbox, reader = Outbox(path), ArchiveReader(state)
    outbox.add([], None)  # with no position, it looks at every open alarm again
    Collector(reader, outbox).collect(reader.health())
    assert [notice.headline for notice in outbox.waiting] == ["FAILED TO OPERATE", "monitor failed"]
