"""All that differs between Linux, Windows and macOS, apart from the systemd units and NI's driver."""

import ctypes
import getpass
import io
import os
import re
import shlex
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_state_path


def notify(message: str) -> None:
    """Send a state such as `READY=1` to systemd. Outside systemd it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


try:
    _USER_DIR = user_state_path("daqmon", appauthor=False)
except RuntimeError:  # a user with no home, as in a container, can still run every command
    _USER_DIR = Path(".daqmon")

if sys.platform == "linux":
    SYSTEM_CONFIG = Path("/etc/daqmon/daqmon.toml")
    SYSTEM_STATE_DIR = Path("/var/lib/daqmon")
    BENCH_STATE_DIR = _USER_DIR
else:  # there is no service, so everything belongs to the user
    SYSTEM_CONFIG = _USER_DIR / "daqmon.toml"
    SYSTEM_STATE_DIR = _USER_DIR / "field"
    BENCH_STATE_DIR = _USER_DIR / "bench"

_PR_SET_PDEATHSIG = 1
_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
_TIMEX_BYTES = 512  # enough for a struct timex on any Linux
_BARE_ON_WINDOWS = re.compile(r"[\w.:/\\-]+")
# PowerShell takes typographic quotes for plain ones.
_SPECIAL_IN_DOUBLE_QUOTES = re.compile('[$`"\u201c-\u201e]')
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


def try_lock(path: Path, shared: bool = False) -> BinaryIO | None:
    """Lock a file until the result is closed or the process ends. None if another holder is in the way.

    The file stays readable and writable. An exclusive lock creates it; a shared one raises `FileNotFoundError`.
    """
    import portalocker  # here, since `--help` must not wait for it

    if sys.platform == "win32":  # its locks bar readers, so they go on a second, empty file
        path = path.with_name(f"{path.name}.lock")
    create = 0 if shared else os.O_CREAT
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | create, 0o644))  # noqa: SIM115 (the caller's)
    try:
        portalocker.lock(file, (portalocker.LOCK_SH if shared else portalocker.LOCK_EX) | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        file.close()
        return None
    except portalocker.LockException as error:
        file.close()
        raise OSError(f"cannot lock {path}: {error.strerror}") from error
    return file


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    if sys.platform == "win32":
        # It cannot open a folder, and flushes only a file that is open for writing. In text mode, which is the
        # default of `os.open`, opening one so would cut off a last byte of 0x1A.
        if not path.is_dir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


CAN_FORK = sys.platform == "linux"  # Windows has no fork, and macOS's own libraries are not safe after one


def end_with_parent() -> None:
    """Have this process killed when its parent dies. Only Linux can; elsewhere an idle worker times out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def clock_is_synchronised() -> bool | None:
    """Whether a time source keeps the clock; None where the system does not say."""
    if sys.platform != "linux":
        return None
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))  # all zeros sets nothing
    return state not in (-1, _TIME_ERROR)


def uptime_s() -> float:
    """A clock that nobody can set. On Linux it goes on while the host is suspended, which `time.monotonic` does not."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


def boot_id() -> str | None:
    """A name that changes each time that the host starts; None where the system gives none."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    except OSError:
        return None


def set_readable_at(client: socket.socket, least_bytes: int) -> None:
    """Make a socket count as readable only once it holds `least_bytes`. On Windows, one byte always does."""
    if sys.platform != "win32":
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, least_bytes)


def login() -> str:
    """The name of the user who gave the command, even under sudo."""
    with suppress(KeyError, OSError, ImportError):  # the last is from Windows, with no USERNAME set
        return os.environ.get("SUDO_USER") or getpass.getuser()
    if sys.platform == "win32":
        return "unknown"
    return f"uid {os.getuid()}"


def print_in_utf8() -> None:
    """Make redirected output UTF-8 on Windows, whose code pages lack signs that the messages use."""
    for stream in (sys.stdout, sys.stderr):
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")


def shell_word(text: str) -> str:
    """`text` as one word of a command that a user can paste into this system's shell."""
    if sys.platform == "win32":
        return _windows_word(text)
    return shlex.quote(text)


def _windows_word(text: str) -> str:
    if _BARE_ON_WINDOWS.fullmatch(text):
        return text
    if _SPECIAL_IN_DOUBLE_QUOTES.search(text):  # only PowerShell has quotes for these
        return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", text) + "'"
    return f'"{text}"'
