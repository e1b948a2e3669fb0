"""Windows' branches of `system`, as far as they can run elsewhere."""

import getpass
from types import SimpleNamespace

import pytest

from daqmon.base import system


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="win32"))


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (r"C:\Süd\cb-1", r"C:\Süd\cb-1"),
        ("Pole A", '"Pole A"'),
        ("A&B;(C)", '"A&B;(C)"'),
        ("Ann's $(pole)", "'Ann''s $(pole)'"),
        ("", '""'),
    ],
)
def test_a_name_stays_one_word_in_powershell(text, word):
    assert system.shell_word(text) == word


def test_a_user_with_no_name_can_still_act(monkeypatch):
    def no_password_database():
        raise ModuleNotFoundError("pwd")

    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.setattr(getpass, "getuser", no_password_database)
    assert system.login() == "unknown"
