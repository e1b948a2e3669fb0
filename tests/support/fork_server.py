"""Start daqmon's processes by forking one that has done the imports, which otherwise take two seconds each time.

Each child is a real process, with its own signals, descriptors, environment and exit. It differs from a new interpreter
only in what is already imported, so tests of start-up itself ask for one of those instead.
"""

import ctypes
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_PRELOADED = (
    "daqmon.cli",
    "daqmon.files.replay",
    "daqmon.monitor.daemon",
    "daqmon.rig.simulated",
    "daqmon.serve.server",
    "daqmon.outputs.modbus",
    "daqmon.outputs.notify.sender",
    "daqmon_drivers.ni9234",
    "nidaqmx._library_interpreter",
    "portalocker",
)
_READ_AT_IMPORT = ("PYTHONPATH", "HOME", "XDG_STATE_HOME")
_MOST_REQUEST_BYTES = 200_000


class ForkServer:
    """The server's process, which is started when it is first needed."""

    def __init__(self, environment):
        self._environment, self._popen = environment, None
        self._socket, self._servers_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def can_start(self, environment):
        return all(environment.get(name) == self._environment.get(name) for name in _READ_AT_IMPORT)

    def start(self, args, env, cwd, stdout, stderr):
        """Run `python -c CODE ...` or `python -m MODULE ...`, with its output going to these descriptors."""
        if self._popen is None:
            with self._servers_socket:
                self._popen = subprocess.Popen(
                    [sys.executable, "-P", __file__], stdin=self._servers_socket, env=self._environment
                )
        reader, writer = os.pipe()
        request = json.dumps({"args": args, "env": env, "cwd": str(Path(cwd or ".").absolute())})
        socket.send_fds(self._socket, [request.encode()], [writer, stdout, stderr])
        os.close(writer)
        return Child(args, reader)

    def close(self):
        self._socket.close()
        self._servers_socket.close()
        if self._popen:
            self._popen.wait()


class Child:
    """A forked process, with the part of `subprocess.Popen`'s interface that the tests use."""

    def __init__(self, args, reports):
        self.args, self.returncode, self._reports = args, None, reports
        self.pid = self._next_report()

    def _next_report(self):
        report = os.read(self._reports, 4)
        assert report, "the fork server has died"
        return int.from_bytes(report, signed=True)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._reports], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._next_report()
            os.close(self._reports)
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Fork for each request, and report the child's id and then its exit code. Only a child returns."""
    requests, children = socket.socket(fileno=0), {}  # each child's id and reports, by its pidfd
    while True:
        for ready in select.select([0, *children], [], [])[0]:
            if ready in children:
                pid, reports = children.pop(ready)
                os.write(reports, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
                os.close(reports)
                os.close(ready)
                continue
            request, descriptors, _, _ = socket.recv_fds(requests, _MOST_REQUEST_BYTES, 3)
            if not request:
                sys.exit()
            reports, stdout, stderr = descriptors
            if not (pid := os.fork()):
                for number, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
                    os.dup2(descriptor, number)
                requests.detach()
                os.closerange(3, 1_024)
                return json.loads(request)
            os.write(reports, pid.to_bytes(4))
            children[os.pidfd_open(pid)] = pid, reports
            os.close(stdout)
            os.close(stderr)


def _run(args, env, cwd):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if folder := env.get("LD_LIBRARY_PATH"):  # the loader reads this only when a program starts
        for library in Path(folder).glob("*.so*"):
            ctypes.CDLL(library)
    _, option, program, *words = args
    sys.argv = [option, *words]
    if option == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {})


if __name__ == "__main__":
    gc.disable()
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()  # so that no child's collection copies the pages that it shares
    gc.enable()
    _run(**_serve())
