"""DNP3, IEC 104 and the rest, as independent masters see them. The tests share one `serve`, and its archive."""

import queue
import random
import re
from contextlib import ExitStack
from pathlib import Path

import c104
import opendnp3
import pytest
from dnp3.datalink.builder import build_unconfirmed_user_data
from dnp3.datalink.parser import FrameParser

from daqmon.archive import maintenance
from daqmon.domain.alarm import HISTORY, TREND
from daqmon.outputs.live import MOST_CHANGES
from daqmon.status.health import Level
from daqmon.status.pulse import ModelState, ModelStatus
from tests.support import load
from tests.support.masters import Dnp3Master, Iec104Client, read_registers
from tests.support.processes import daqmon, until
from tests.support.scripted import ScriptedDaemon, breaker_alarm
from tests.support.serving import EVERY_PROTOCOL, Served, serving

DOC = Path(__file__).parents[2] / "docs/control-room.md"
KINDS = {"BI": "Binary", "AI": "Analog", "CT": "Counter"}
ALARM, FAILED = ("Binary", 0), ("Binary", 1)
OVERFLOW_BIT, UNSUPPORTED_BIT, UNKNOWN_OBJECT_BIT, PARAMETER_BIT = 0x800, 0x100, 0x200, 0x400


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    state = tmp_path_factory.mktemp("scada")
    # Far from UTC, so that a time tag in local time would show.
    options = {"env": {"TZ": "XXX-9"}, "patch": load.FEW_DESCRIPTORS}
    with ScriptedDaemon(state) as daemon, serving(state, *EVERY_PROTOCOL, **options) as process:
        yield daemon, Served.by(process)
        assert process.stop() == 0
        assert len(process.lines) == 1


@pytest.fixture
def daemon(shared):
    shared[0].acknowledge()
    return shared[0]


@pytest.fixture
def served(shared):
    return shared[1]


def documented_points():
    """Each row of the one table: the point's registers, DNP3 point, 104 address and metric."""
    rows = re.findall(r"(?m)^\| `(\w+)`[^|]*\| ([\d, ]+) \| (\w\w) (\d+) \| (\d+) \|(?: `(\w+))?", DOC.read_text())
    return {
        name: ([int(one) for one in registers.split(",")], (KINDS[kind], int(index)), int(address), metric)
        for name, registers, kind, index, address, metric in rows
    }


def test_every_protocol_and_the_page_agree_in_every_state(daemon, served, program):
    table = documented_points()
    of_breaker = set(table) - {"monitor_failed", "monitor_warning", "maintenance", "simulated", "heartbeat"}

    def agree(known=True, **expected):
        def differences():
            registers = read_registers(program("mbpoll"), served.modbus_port, 18)
            dnp3, iec104, metrics = master.read(), client.read(), served.metrics()
            assert len(dnp3) == len(iec104) == len(table)
            found = []
            for name, (addresses, point, address, metric) in table.items():
                register = sum(registers[one] << 16 * place for place, one in enumerate(reversed(addresses)))
                values = [register, dnp3[point].value, iec104[address].value]
                if name == "last_delay_ms":
                    values = [0 if register == 32_768 else register, values[1], round(10 * values[2])]
                if metric in metrics:
                    value = round(1e4 * metrics[metric]) if name == "last_delay_ms" else int(metrics[metric])
                    values.append(min(value, 1) if name == "breaker_alarm" else value)
                elif metric and dnp3[point].valid:
                    values.append("no metric")
                valid = {dnp3[point].valid, iec104[address].valid, known or name not in of_breaker}
                if name != "heartbeat" and (len({*values, expected.get(name, values[0])}) > 1 or len(valid) > 1):
                    found.append((name, values, valid))
            page = served.get("/")[1].decode()
            shown = {
                part: re.search(rf'id="{part}-state" class="[^"]*\b({"|".join(Level.__members__)})', page)[1]
                for part in ("breaker", "monitor")
            }
            monitor = Level.CRITICAL if dnp3[FAILED].value else Level(registers[12])
            if shown != {"breaker": Level(registers[17]).name, "monitor": monitor.name}:
                found.append(shown)
            return found

        until(lambda: not differences(), differences, patience_s=20)

    with Dnp3Master(served.dnp3_port) as master, Iec104Client(served.iec104_port) as client:
        event = daemon.operate(delay_ms=0.7)
        agree(breaker_level=0, monitor_failed=0, last_verdict=1, last_delay_ms=7, last_operation_s=int(event.time_s))
        daemon.latch(breaker_alarm(TREND, critical=False))
        agree(breaker_alarm=0, trend_warning=1, breaker_warning=1, breaker_level=1)
        daemon.operate("core_jam", 12.36)
        agree(breaker_alarm=1, breaker_alarms=1, no_movement=0, last_verdict=2, last_delay_ms=124, breaker_level=2)
        daemon.acknowledge()
        daemon.operate("no_movement")
        agree(breaker_alarm=1, no_movement=1, last_fault=1, breaker_warning=0, breaker_level=2)
        daemon.acknowledge()
        daemon.latch(breaker_alarm(HISTORY, critical=False))
        agree(breaker_alarm=0, trend_warning=0, breaker_warning=1)
        daemon.acknowledge()
        daemon.fail("disk", critical=False)
        agree(monitor_warning=1, monitor_failed=0, breaker_level=0)
        daemon.recover("disk")
        daemon.fail("device")
        agree(monitor_failed=1, breaker_level=3)
        daemon.recover("device")
        before = daemon.pulse
        daemon.beat(model_status=ModelStatus(state=ModelState.LEARNING), simulated=True)
        agree(monitor_warning=1, monitor_failed=0, simulated=1, breaker_level=3)
        daemon.beat(model_status=before.model_status, simulated=False)
        restore = daemon.back_up()
        daemon.write(lambda db: maintenance.start(db, 1, "someone", ""))
        agree(maintenance=1, monitor_warning=1)
        restore()
        mend = daemon.spoil_archive()
        agree(known=False, monitor_failed=1, breaker_level=3)
        mend()
        daemon.operate("core_jam")
        daemon.die()
        agree(known=False, monitor_failed=1, breaker_alarm=1)
        daemon.start()
        agree(monitor_failed=0, breaker_alarm=1)


def alarm_events(events, point, since_s):
    return [(one.value, one.time_s) for one in events if one.point == point and one.time_s >= since_s]


def test_an_alarm_while_no_master_is_connected_arrives_with_its_time(daemon, served):
    time_s = 1_700_000_000.25
    daemon.operate("core_jam", time_s=time_s)
    daemon.acknowledge()
    with Dnp3Master(served.dnp3_port) as master, Iec104Client(served.iec104_port) as client:
        assert not master.read()[ALARM].value
        assert not client.read()[1].value
        for events, point in ((master.events, ALARM), (client.events, 1)):
            assert (True, time_s) in alarm_events(events, point, 0)
            assert not alarm_events(events, point, 0)[-1][0]
        master.events.clear()
        client.events.clear()
        daemon.operate("core_jam", time_s=time_s + 1)
        until(lambda: alarm_events(client.events, 1, 0) == [(True, time_s + 1)], "a spontaneous message")
        master.read()
        assert alarm_events(master.events, ALARM, 0) == [(True, time_s + 1)]


def test_dnp3_gives_the_range_and_the_variation_that_are_asked_for(daemon, served):
    header = opendnp3.Header
    daemon.operate("core_jam", -12.3, time_s=1_700_000_001)
    with Dnp3Master(served.dnp3_port) as master:
        present = {point: one.value for point, one in master.read().items()}
        assert present["Analog", 2] == -123
        for kind, group, variations, indices in (
            ("Binary", 1, (1, 2), (0, 1, 2)),
            ("Binary", 1, (1,), (6, 7)),
            ("Analog", 30, (1, 2, 3, 4, 5, 6), (1, 2)),
            ("Counter", 20, (1, 5), (1,)),
            ("Counter", 20, (2, 6), (0,)),
        ):
            for variation in variations:
                values = {index: present[kind, index] for index in indices}
                asked = header.Range16(group, variation, indices[0], indices[-1])
                assert master.scan(asked) == ([f"Group{group}Var{variation}"], values, [])
        assert master.scan(header.Count8(1, 0, 2)) == (["Group1Var2"], {0: True, 1: False}, [])
        assert master.scan(header.Range8(20, 2, 1, 1))[1] == {1: 1_700_000_001 % 2**16}
        for group, variations in ((2, (1, 2)), (22, (1, 2, 5, 6)), (32, range(1, 9))):
            for variation in variations:
                daemon.acknowledge()
                daemon.operate("core_jam")
                forms, _, events = master.scan(header.Count8(group, variation, 1))
                assert (forms, len(events)) == ([f"Group{group}Var{variation}"], 1)
        daemon.operate(delay_ms=4_000)
        assert master.scan(header.Range8(30, 4, 2, 2)) == (["Group30Var2"], {2: 32_767}, [])
        daemon.die()
        try:
            assert master.scan(header.AllObjects(1, 1))[0] == ["Group1Var2"]  # bare bits would pass for valid
        finally:
            daemon.start()
        master.read()
    with load.connect(served.dnp3_port) as link:
        assert dnp3_answer(link, "c1 01 0102 28 0200 0700 0100")[4:] == bytes.fromhex("010200 0101 01 010200 0707 01")
        for request, bit in (
            ("0102 00 06 09", PARAMETER_BIT),
            ("0102 00 05 01", PARAMETER_BIT),
            ("0300 06", UNKNOWN_OBJECT_BIT),
        ):
            assert int.from_bytes(dnp3_answer(link, f"c2 01 {request}")[2:4], "little") & bit


def test_each_of_two_masters_gets_every_event_once(daemon, served):
    time_s = 1_800_000_000.0
    with ExitStack() as stack:
        masters = [(stack.enter_context(Dnp3Master(served.dnp3_port)), ALARM) for _ in range(2)]
        masters += [(stack.enter_context(Iec104Client(served.iec104_port)), 1) for _ in range(2)]
        daemon.operate("core_jam", time_s=time_s)
        for master, point in 2 * masters:
            master.read()
            assert alarm_events(master.events, point, 0).count((True, time_s)) == 1


def dnp3_answer(link, request_hex, master=1):
    """The application's bytes, for a request that no well-behaved master would send, or would leave unconfirmed."""
    link.sendall(build_unconfirmed_user_data(10, master, True, bytes.fromhex("c0" + request_hex)).to_bytes())
    parser, answer = FrameParser(), b""
    while True:
        for frame in parser.feed(link.recv(4_096)):
            answer += frame.user_data[1:]
            if frame.user_data[0] & 0x80:
                return answer


def test_an_event_that_a_master_never_acknowledged_is_sent_again(daemon, served):
    with Dnp3Master(served.dnp3_port) as master:
        master.read()
    time_s = 1_900_000_000.5
    daemon.operate("core_jam", time_s=time_s)
    with load.connect(served.dnp3_port) as link:
        assert round(1e3 * time_s).to_bytes(6, "little") in dnp3_answer(link, "c1 01 3c02 06")
    with load.connect(served.iec104_port) as link:
        assert load.is_answered(link, "iec104_port")
        assert link.recv(1)
    with Dnp3Master(served.dnp3_port) as master, Iec104Client(served.iec104_port) as client:
        client.read()
        assert alarm_events(master.events, ALARM, time_s) == alarm_events(client.events, 1, time_s) == [(True, time_s)]


def test_a_long_run_of_operations_overflows_aloud_and_pushes_no_alarm_out(daemon, served, program):
    time_s = 1_950_000_000.0
    daemon.operate("core_jam", time_s=time_s)
    daemon.acknowledge()

    def judge_again(db):
        rows = [(db.execute("SELECT max(id) FROM events").fetchone()[0], time_s + 1)] * (MOST_CHANGES + 50)
        db.executemany("INSERT INTO journal VALUES (NULL, 'judged', ?, ?)", rows)

    daemon.write(judge_again)
    last = daemon.operate(time_s=time_s + 2)
    last_words = list(divmod(int(last.time_s), 2**16))
    until(lambda: read_registers(program("mbpoll"), served.modbus_port, 9)[7:] == last_words, "the backlog")
    with Dnp3Master(served.dnp3_port) as master:
        assert master.read()["Counter", 1].value == last.time_s
        assert alarm_events(master.events, ALARM, time_s) == [(True, time_s)]
        assert sum(event.point[0] == "Counter" for event in master.events) >= MOST_CHANGES
        assert any(bits & OVERFLOW_BIT for bits in master.indications)
        assert not master.indications[-1] & OVERFLOW_BIT
    with Iec104Client(served.iec104_port) as client:
        assert client.read()[202].value == last.time_s
        assert alarm_events(client.events, 1, time_s) == [(True, time_s)]


def test_dnp3_refuses_every_control_and_write(served):
    results = queue.SimpleQueue()
    with Dnp3Master(served.dnp3_port) as master:
        for operate in (master.master.DirectOperate, master.master.SelectAndOperate):
            for command in (opendnp3.ControlRelayOutputBlock(), opendnp3.AnalogOutputInt32(1)):
                operate(command, 0, lambda result: results.put([point.status for point in result.to_list()]))
                assert results.get(timeout=60) == [opendnp3.CommandStatus.NOT_SUPPORTED]
    others = {
        "set the time": "02 3201 07 01 000000000001",
        "cold restart": "0d",
        "warm restart": "0e",
        "freeze and clear": "09 1400 06",
        "assign class": "16 3c02 06 0100 06",
        "enable unsolicited": "14 3c02 06",
        "no such function": "7f",
    }
    with load.connect(served.dnp3_port) as link:
        for name, request in others.items():
            answer = dnp3_answer(link, f"c5 {request}")
            assert answer[0] == 0xC5, name
            assert int.from_bytes(answer[2:], "little") & UNSUPPORTED_BIT, name


def acknowledgement(frame):
    return bytes.fromhex("6804 0100") + (int.from_bytes(frame[:2], "little") + 2).to_bytes(2, "little")


def test_104_refuses_every_command_and_setting(served):
    def refusals():
        return [one["type"] for one in client.received[:] if one.get("negative")]

    kinds = [c104.Type.C_SC_NA_1, c104.Type.C_DC_TA_1, c104.Type.C_SE_NC_1]
    with Iec104Client(served.iec104_port) as client:
        for address, kind in enumerate(kinds, 901):
            assert not client.station.add_point(address, kind).transmit(c104.Cot.ACTIVATION)
        assert not client.connection.clock_sync(1)
        client.connection.interrogation(2, wait_for_response=False)
        until(lambda: refusals() == [*kinds, c104.Type.C_CS_NA_1, c104.Type.C_IC_NA_1], refusals)
        assert client.connection.test(1)
        failed = client.station.add_point(2, c104.Type.M_SP_NA_1)
        assert failed.read()
    with load.connect(served.iec104_port) as link, link.makefile("rb") as reader:
        link.sendall(load.EXCHANGES["iec104_port"][0])
        # A reset of the process, and a type that does not exist.
        link.sendall(
            bytes.fromhex("680e 0000 0000 69 01 0600 0100 000000 01  680e 0200 0000 fe 01 0600 0100 000000 01")
        )
        causes = {}
        while len(causes) < 2:
            frame = reader.read(reader.read(2)[1])
            if len(frame) > 4:
                link.sendall(acknowledgement(frame))
                if frame[6] & 0x40:
                    causes[frame[4]] = frame[6] & 0x3F
        assert causes == {0x69: 7, 0xFE: 44}


def test_garbled_requests_stop_nothing(served):
    chance = random.Random(3)
    for name in load.EXCHANGES:
        with load.connect(getattr(served, name)) as link:
            link.sendall(chance.randbytes(500))
        with load.connect(getattr(served, name)) as link:
            assert load.is_answered(link, name)
    with load.connect(served.dnp3_port) as link:
        for _ in range(150):
            function, group = chance.choice((1, 1, 2, 3, 5, 21)), chance.choice((1, 2, 12, 20, 30, 32, 60, 80))
            header = bytes(
                [0xC3, function, group, chance.randrange(4), chance.choice((0, 1, 6, 7, 8, 0x17, 0x28, 0xFF))]
            )
            assert dnp3_answer(link, (header + chance.randbytes(chance.randrange(5))).hex())[1] == 0x81
    with load.connect(served.iec104_port) as link, link.makefile("rb") as reader:
        link.sendall(load.EXCHANGES["iec104_port"][0])
        received = bytes(2)
        for kind in range(128):
            asdu = bytes([kind, 1, 6, 0, 1, 0]) + chance.randbytes(chance.randrange(14))
            link.sendall(bytes([0x68, 4 + len(asdu), 2 * kind, 0]) + received + asdu)
            while True:
                frame = reader.read(reader.read(2)[1])
                if len(frame) > 4:
                    link.sendall(acknowledgement(frame))
                    received = acknowledgement(frame)[-2:]
                    if frame[4] == kind and frame[6] != c104.Cot.SPONTANEOUS.value:
                        break


@pytest.mark.parametrize("name", load.EXCHANGES)
def test_a_crowd_of_idle_connections_shuts_nobody_out(served, name):
    port = getattr(served, name)
    with load.connect(port) as master:
        assert load.is_answered(master, name)
        with load.crowd(port, name), load.connect(port) as newcomer:
            assert load.is_answered(newcomer, name)
            assert len(list(Path(f"/proc/{served.process.popen.pid}/fd").iterdir())) < 200
            if name != "port":
                master.setblocking(False)
                with pytest.raises(BlockingIOError):  # still open, once what it was sent has been read
                    all(iter(lambda: master.recv(65_536), b""))


def test_other_addresses_and_the_time_outs(tmp_path):
    impatient = (
        "from daqmon.outputs import connections; connections._UNKNOWN_PATIENCE_S = 1\n"
        "from daqmon.serve import http; http._PATIENCE_S = 1"
    )
    addresses = ("--dnp3-address", 77, "--dnp3-master", 3, "--iec104-address", 500)
    with serving(tmp_path, *EVERY_PROTOCOL, *addresses, patch=impatient) as process, ExitStack() as stack:
        served = Served.by(process)
        names = ("port", "modbus_port", "dnp3_port")
        idle = [stack.enter_context(load.connect(getattr(served, name))) for name in names]
        idle[0].sendall(b"GET / HT")
        idle[2].sendall(load.EXCHANGES["dnp3_port"][0])  # for another outstation
        with Dnp3Master(served.dnp3_port, 77, 3) as master, Iec104Client(served.iec104_port, 500) as client:
            assert [link.recv(9) for link in idle] == [b"", b"", b""]
            assert master.read()[FAILED].value
            assert client.read()[2].value


def test_a_missing_extra_gives_the_command_to_install_it(tmp_path):
    missing = "import sys; sys.modules['dnp3'] = sys.modules['hat'] = None; import daqmon.serve.server"
    done = daqmon("serve", "--iec104-port", 0, "--state-dir", tmp_path, patch=missing, code=1)
    assert "IEC 104 needs the scada extra: pip install 'daqmon[scada]'" in done.stderr
