import sqlite3
from contextlib import closing

import pytest

from daqmon.archive import database, facts
from daqmon.monitor import ledger as ledger_module
from daqmon.monitor.ledger import Ledger


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_module, "_LOCK_WAIT_S", 0.01)
    with closing(Ledger(tmp_path)) as made:
        yield made


@pytest.fixture
def other(ledger, tmp_path):
    with closing(sqlite3.connect(tmp_path / database.FILE_NAME, isolation_level=None)) as db:
        yield db


def note(name):
    return lambda db: facts.put(db, name, 0) or name


def noted(db):
    return [row[0] for row in db.execute("SELECT name FROM facts ORDER BY rowid")]


def test_writes_wait_in_order_while_the_archive_is_locked(ledger, other):
    other.execute("BEGIN EXCLUSIVE")
    done = []
    ledger.submit(note("first"))
    assert ledger.defer(note("second"), done.append, is_capture=True)
    assert "locked" in ledger.trouble
    assert (ledger.retry(), ledger.read(noted), done, ledger.waiting_captures) == (False, None, [], 1)
    other.execute("ROLLBACK")
    assert ledger.retry(lambda: ledger.attempt(note("ahead")))
    assert (noted(other), done, ledger.waiting_captures) == (["ahead", "first", "second"], ["second"], 0)


def test_a_write_that_still_fails_keeps_those_before_it_waiting(ledger, other):
    ledger.submit(lambda db: db.execute("INSERT INTO missing VALUES (1)"))
    ledger.submit(note("later"))
    assert (ledger.retry(), noted(other)) == (False, [])
    other.execute("CREATE TABLE missing (x)")
    assert (ledger.retry(), noted(other)) == (True, ["later"])


def test_what_waits_is_bounded(ledger, monkeypatch):
    monkeypatch.setattr(ledger_module, "MOST_CAPTURES", 2)
    assert [ledger.defer(note("x"), print, is_capture=True) for _ in range(3)] == [True, True, False]
    assert ledger.defer(note("small"), print, is_capture=False)


def test_a_moved_archive_is_noticed_and_a_new_one_takes_the_writes(ledger, tmp_path):
    (tmp_path / database.FILE_NAME).rename(tmp_path / "moved")
    ledger.check_file()
    ledger.submit(note("after"))
    assert "moved" in ledger.trouble
    assert (ledger.retry(), ledger.read(noted)) == (True, ["after"])
