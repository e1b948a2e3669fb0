import sqlite3
from contextlib import closing

import pytest

from daqmon.archive import database, facts
from daqmon.monitor import write_queue as writes_module
from daqmon.monitor.write_queue import WriteQueue


@pytest.fixture
def writes(tmp_path, monkeypatch):
    monkeypatch.setattr(writes_module, "_LOCK_WAIT_S", 0.01)
    with closing(WriteQueue(tmp_path)) as made:
        yield made


@pytest.fixture
def other(writes, tmp_path):
    with closing(sqlite3.connect(tmp_path / database.FILE_NAME, isolation_level=None)) as db:
        yield db


def note(name):
    return lambda db: facts.put(db, name, 0) or name


def noted(db):
    return [row[0] for row in db.execute("SELECT name FROM facts ORDER BY rowid")]


def test_writes_wait_in_order_while_the_archive_is_locked(writes, other):
    other.execute("BEGIN EXCLUSIVE")
    done = []
    writes.submit(note("first"))
    assert writes.defer(note("second"), done.append, is_capture=True)
    assert "locked" in writes.trouble
    assert (writes.retry(), writes.read(noted), done, writes.waiting_captures) == (False, None, [], 1)
    other.execute("ROLLBACK")
    assert writes.retry(lambda: writes.attempt(note("ahead")))
    assert (noted(other), done, writes.waiting_captures) == (["ahead", "first", "second"], ["second"], 0)


def test_a_write_that_still_fails_keeps_those_before_it_waiting(writes, other):
    writes.submit(lambda db: db.execute("INSERT INTO missing VALUES (1)"))
    writes.submit(note("later"))
    assert (writes.retry(), noted(other)) == (False, [])
    other.execute("CREATE TABLE missing (x)")
    assert (writes.retry(), noted(other)) == (True, ["later"])


def test_what_waits_is_bounded(writes, monkeypatch):
    monkeypatch.setattr(writes_module, "MOST_CAPTURES", 2)
    writes.submit(lambda db: db.execute("INSERT INTO missing VALUES (1)"))
    assert [writes.defer(note("x"), print, is_capture=True) for _ in range(3)] == [True, True, False]
    assert writes.defer(note("small"), print, is_capture=False)


def test_a_moved_archive_is_noticed_and_a_new_one_takes_the_writes(writes, tmp_path):
    (tmp_path / database.FILE_NAME).rename(tmp_path / "moved")
    writes.check_file()
    writes.submit(note("after"))
    assert "moved" in writes.trouble
    assert (writes.retry(), writes.read(noted)) == (True, ["after"])


def mistaken(db):
    note("half done")(db)
    return len(None)


def test_a_programming_error_is_no_damage_and_costs_only_its_own_write(writes):
    writes.submit(mistaken)
    writes.submit(note("next"))
    assert (writes.trouble, writes.damage, writes.read(noted)) == (None, None, ["next"])
    assert "error of its own, TypeError at test_write_queue.py" in writes.software_fault


def test_a_queued_programming_error_holds_up_no_other_write(writes, other):
    other.execute("BEGIN EXCLUSIVE")
    for write in (note("first"), mistaken, note("last")):
        writes.submit(write)
    other.execute("ROLLBACK")
    assert (writes.retry(), noted(other), writes.damage) == (True, ["first", "last"], None)
