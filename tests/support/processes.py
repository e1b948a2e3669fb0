"""Run the real command."""

import io
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from daqmon.cli import invoke

PATIENCE_S = 60
_HOLD_THE_DEVICE = ("run", "record", "doctor", "serve", "demo")  # or signals, or ports
PLAIN = {"PYTHONPATH": str(Path(__file__).with_name("plain"))}
FAST = {"PYTHONPATH": ""}
fork_server = None  # the test session sets one. The benchmarks measure whole processes, and have none


def command(*words, patch=None):
    """The command line that runs daqmon.

    `patch` is Python to run first, for faults that cannot be made from outside.
    """
    program = ["-c", f"{patch}\nfrom daqmon.cli import main\nmain()"] if patch else ["-m", "daqmon"]
    return [sys.executable, *program, *map(str, words)]


def environment(extra=None):
    ours = ("LD_LIBRARY_PATH", "NOTIFY_SOCKET", "JOURNAL_STREAM", "DAQMON_STATE_DIR", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in ours} | PLAIN | (extra or {})


def start(words, stdout, stderr, env=None, cwd=None, apart=False):
    """Start a command line, by forking unless it must be `apart`: in a new interpreter, which imports for itself."""
    env = environment(env)
    if fork_server and not apart and fork_server.can_start(env):
        return fork_server.start(words, env, cwd, stdout, stderr)
    return subprocess.Popen(words, stdout=stdout, stderr=stderr, env=env, cwd=cwd)


def daqmon(*words, code=0, env=None, cwd=None, patch=None, apart=False, timeout_s=3 * PATIENCE_S):
    """Run a command to its end: in this process where it can, and with `apart` or a `patch` in a new interpreter."""
    if apart or patch or words[0] in _HOLD_THE_DEVICE:
        done = run(command(*words, patch=patch), env, cwd, apart or bool(patch), timeout_s)
    else:
        done = _in_this_process(list(map(str, words)), env, cwd)
    assert "Traceback" not in done.stderr, done.stderr
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return done


def run(words, env=None, cwd=None, apart=False, timeout_s=PATIENCE_S):
    """Run a command line of Python to its end, in a process of its own."""
    (out, out_writer), (err, err_writer) = os.pipe(), os.pipe()
    process = start(words, out_writer, err_writer, env, cwd, apart)
    os.close(out_writer)
    os.close(err_writer)
    with open(out) as stdout, open(err) as stderr, ThreadPoolExecutor() as readers:  # noqa: PTH123 (descriptors)
        texts = readers.map(lambda stream: stream.read(), (stdout, stderr))
        try:
            return subprocess.CompletedProcess(words, process.wait(timeout_s), *texts)
        finally:
            process.kill()


def _in_this_process(words, env, cwd):
    out, err, code = io.StringIO(), io.StringIO(), None
    variables = mock.patch.dict(os.environ, environment(env) | {"PYTHONPATH": ""}, clear=True)
    with variables, chdir(cwd or "."), redirect_stdout(out), redirect_stderr(err):
        try:
            invoke(words)
        except SystemExit as ended:
            code = ended.code
    return subprocess.CompletedProcess(words, code, out.getvalue(), err.getvalue())


def json_lines(*words, **options):
    return [json.loads(line) for line in daqmon(*words, "--json", **options).stdout.splitlines()]


def until(condition, what="the condition", patience_s=PATIENCE_S):
    deadline_s = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return found


class Process:
    """A command left running, whose output is collected as it comes."""

    def __init__(self, *words, env=None, patch=None, cwd=None, apart=False):
        self.lines, self.arrived_s = [], []
        reader, writer = os.pipe()
        self.popen = start(command(*words, patch=patch), writer, writer, env, cwd, apart)
        os.close(writer)
        self._reader = threading.Thread(target=self._collect, args=(reader,), daemon=True)
        self._reader.start()

    def _collect(self, reader):
        with open(reader) as output:  # noqa: PTH123 (a descriptor)
            for line in output:
                self.arrived_s.append(time.time())
                self.lines.append(line.rstrip("\n"))

    @property
    def output(self):
        return "\n".join(self.lines)

    def logged(self, event, **fields):
        entries = (json.loads(line) for line in self.lines[:] if line.startswith("{"))
        return [entry for entry in entries if entry["event"] == event and fields.items() <= entry.items()]

    def wait_for(self, event, count=1, **fields):
        """The `count`th such entry of a JSON log."""
        return self._await(lambda: self.logged(event, **fields)[count - 1 :], f"{count} {event} {fields}")[0]

    def wait_for_text(self, pattern):
        return self._await(lambda: re.search(pattern, self.output), pattern)

    def _await(self, find, what):
        until(lambda: not self._reader.is_alive() or find(), lambda: f"{what} in:\n{self.output[-4_000:]}")
        assert find(), f"it ended without {what}:\n{self.output[-4_000:]}"
        return find()

    def child(self, word):
        """The id of the child process that has this word in its command line, once there is one."""
        children = Path(f"/proc/{self.popen.pid}/task/{self.popen.pid}/children")

        def found():
            return [pid for pid in children.read_text().split() if word in Path(f"/proc/{pid}/cmdline").read_text()]

        return int(until(found, f"a child with {word}")[0])

    def wait(self, patience_s=PATIENCE_S):
        code = self.popen.wait(patience_s)
        self._reader.join()
        assert "Traceback" not in self.output, self.output
        return code

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
