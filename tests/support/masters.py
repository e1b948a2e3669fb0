"""Other people's SCADA masters: opendnp3, lib60870 (as c104), mbpoll and dnp3py's frames. None is in the product."""

import queue
import re
import socket
import subprocess
from datetime import UTC
from typing import NamedTuple

import c104
import opendnp3
from dnp3.datalink.builder import build_unconfirmed_user_data
from dnp3.datalink.parser import FrameParser

from tests.support.processes import PATIENCE_S, until

_ONLINE = 1


class Value(NamedTuple):
    point: tuple | int  # DNP3's kind and index, or 104's address
    value: float
    valid: bool
    time_s: float | None = None


def mbpoll(program, port, *words):
    words = [program, "-1", "-0", "-o", 10, "-p", port, "-r", 0, *words]
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)


def read_registers(program, port, count):
    output = mbpoll(program, port, "-t", 3, "-c", count, "127.0.0.1").stdout
    return [int(value) for value in re.findall(r"(?m)^\[\d+\]:\s+(\d+)", output)]


class _Measurements(opendnp3.ISOEHandler):
    def __init__(self):
        super().__init__()
        self.present, self.events, self.forms = {}, [], []

    def BeginFragment(self, info):  # noqa: N802
        pass

    def EndFragment(self, info):  # noqa: N802
        pass

    def Process(self, info, values):  # noqa: N802
        self.forms.append(info.gv.name)
        for one in values:
            point, measured = (type(one.value).__name__, one.index), one.value
            value = Value(point, measured.value, bool(measured.flags.value & _ONLINE))
            if info.isEventVariation:
                self.events.append(value._replace(time_s=measured.time.value / 1e3))
            else:
                self.present[point] = value


class _Tasks(opendnp3.IMasterApplication):
    def __init__(self):
        super().__init__()
        self.done, self.indications = queue.SimpleQueue(), []
        self.has_started = False  # whether it has made the last of its start-up requests

    def OnTaskComplete(self, info):  # noqa: N802
        self.has_started |= info.type == opendnp3.MasterTaskType.ENABLE_UNSOLICITED
        if info.type == opendnp3.MasterTaskType.USER_TASK:
            self.done.put(info.result)

    def OnReceiveIIN(self, iin):  # noqa: N802
        self.indications.append(iin.LSB | iin.MSB << 8)


class Dnp3Master:
    """An opendnp3 master."""

    def __init__(self, port, outstation=10, master=1, fragment_bytes=2_048, unsolicited=False):
        self._manager, self._measurements, self._tasks = opendnp3.DNP3Manager(1), _Measurements(), _Tasks()
        self.events, self.indications = self._measurements.events, self._tasks.indications
        hosts, pause = [opendnp3.IPEndpoint("127.0.0.1", port)], opendnp3.TimeDuration.Milliseconds(100)
        retry = opendnp3.ChannelRetry(pause, pause)
        channel = self._manager.AddTCPClient("link", opendnp3.LogLevels(0), retry, hosts, "127.0.0.1", None)
        config = opendnp3.MasterStackConfig()
        config.link.LocalAddr, config.link.RemoteAddr = master, outstation
        config.master.responseTimeout = opendnp3.TimeDuration.Seconds(PATIENCE_S)
        config.master.maxRxFragSize = fragment_bytes
        self.forms = self._measurements.forms
        self.master = channel.AddMaster("master", self._measurements, self._tasks, config)
        self.master.Enable()
        until(lambda: self._tasks.has_started, "the integrity poll, and the enabling of unsolicited responses")
        if not unsolicited:  # opendnp3 enables them by itself
            classes = [opendnp3.Header.AllObjects(60, variation) for variation in (2, 3, 4)]
            self.master.PerformFunction("disable", opendnp3.FunctionCode.DISABLE_UNSOLICITED, classes)
            self.outcome()

    def read(self):
        self.master.ScanClasses(opendnp3.ClassField.AllClasses(), self._measurements)
        assert self.outcome() == opendnp3.TaskCompletion.SUCCESS
        return dict(self._measurements.present)

    def scan(self, *headers):
        """The forms that came, the present values by index, and the events."""
        taken = _Measurements()
        self.master.Scan(list(headers), taken)
        self.outcome()
        return taken.forms, {point[1]: value.value for point, value in taken.present.items()}, taken.events

    def outcome(self):
        return self._tasks.done.get(timeout=PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._manager.Shutdown()


class _RawLink:
    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class RawDnp3(_RawLink):
    """A DNP3 client for requests that no well-behaved master would send, or would leave unconfirmed."""

    def __init__(self, port):
        super().__init__(port)
        self._parser, self._frames = FrameParser(), []

    @staticmethod
    def framed(request_hex, destination=10):
        return build_unconfirmed_user_data(destination, 1, True, bytes.fromhex("c0" + request_hex)).to_bytes()

    def frame(self):
        while not self._frames:
            data = self.socket.recv(4_096)
            assert data, "the server closed the connection"
            self._frames += self._parser.feed(data)
        return self._frames.pop(0)

    def fragment(self):
        data = self.frame().user_data
        return data[1:] + (b"" if data[0] & 0x80 else self.fragment())

    def ask(self, request_hex):
        self.socket.sendall(self.framed(request_hex))
        return self.fragment()


class RawIec104(_RawLink):
    """A client that can come from any loopback address, and acknowledges only when it is told to."""

    START, STOP = "0700 0000", "1300 0000"

    def __init__(self, port, source="127.0.0.1"):
        super().__init__(port, source)
        self._sent = self._received = 0

    def control(self, field_hex):
        self.socket.sendall(bytes.fromhex("6804" + field_hex))

    def send(self, asdu):
        counts = (2 * self._sent).to_bytes(2, "little") + (2 * self._received).to_bytes(2, "little")
        self.socket.sendall(bytes([0x68, 4 + len(asdu)]) + counts + asdu)
        self._sent += 1

    def receive(self, acknowledge=True):
        """The next ASDU."""
        while len(frame := self._read(self._read(2)[1])) == 4:
            pass
        self._received += 1
        if acknowledge:
            self.acknowledge()
        return frame[4:]

    def acknowledge(self):
        self.control("0100" + (2 * self._received).to_bytes(2, "little").hex())

    def _read(self, count):
        data = b""
        while len(data) < count:
            more = self.socket.recv(count - len(data))
            assert more, "the server closed the connection"
            data += more
        return data

    def backlog(self):
        """Every ASDU that comes before the answer to a read of point 3, which has acknowledged them all."""
        found = []
        for _ in range(2):
            self.send(bytes.fromhex("66 01 0500 0100 030000"))
            while (asdu := self.receive())[2] != c104.Cot.REQUEST.value:
                found.append(asdu)
        return found


class Iec104Client:
    """A lib60870 client."""

    def __init__(self, port, common_address=1):
        self.present, self.events, self.received = {}, [], []
        # c104 does not always match an answer to its request, so it waits only briefly, and tests read the frames.
        self._client, self._address = c104.Client(command_timeout_ms=200), common_address
        self.connection = self._client.add_connection("127.0.0.1", port, c104.Init.MUTED)
        self.station = self.connection.add_station(common_address)

        # c104 checks these annotations.
        def raw(connection: c104.Connection, data: bytes) -> None:
            self.received.append(c104.explain_bytes_dict(data))

        def add_no_point(client: c104.Client, station: c104.Station, io_address: int, point_type: c104.Type) -> None:
            """A point takes its objects either with or without time tags. With none, all of them go to `take`."""

        def take(connection: c104.Connection, message: c104.IncomingMessage, cause: c104.Umc) -> None:
            if message.cot not in (c104.Cot.SPONTANEOUS, c104.Cot.INTERROGATED_BY_STATION, c104.Cot.REQUEST):
                return
            info = message.info
            number = int.from_bytes(bytes(info.value), "little") if isinstance(info.value, c104.Byte32) else info.value
            value = Value(message.io_address, number, c104.Quality.Invalid not in info.quality)
            if message.cot == c104.Cot.SPONTANEOUS:
                self.events.append(value._replace(time_s=info.recorded_at.replace(tzinfo=UTC).timestamp()))
            else:
                self.present[message.io_address] = value

        self._client.on_new_point(add_no_point)
        self.connection.on_receive_raw(raw)
        self.connection.on_unexpected_message(take)
        self._client.start()
        # Left to start data transfer by itself, c104 fails to about one time in twenty.
        until(lambda: self.connection.state == c104.ConnectionState.OPEN_MUTED, "the connection")
        self.connection.unmute()
        until(lambda: self.connection.state == c104.ConnectionState.OPEN, "data transfer to start")

    def read(self):
        def ends():
            return sum(one.get("cot") == c104.Cot.ACTIVATION_TERMINATION for one in self.received[:])

        before = ends()
        assert self.connection.interrogation(self._address, wait_for_response=False)
        until(lambda: ends() > before, "the end of the interrogation")
        return dict(self.present)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.stop()
