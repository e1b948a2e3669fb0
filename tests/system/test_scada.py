"""DNP3, IEC 104 and the rest, as independent masters see them. The tests share one `serve`, and its archive."""

import itertools
import queue
import random
import re
import socket
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import c104
import opendnp3
import pytest
from dnp3.datalink.builder import build_confirmed_user_data, build_reset_link_state

from daqmon.archive import maintenance
from daqmon.domain.alarm import HISTORY, STALLED, TREND
from daqmon.outputs.poller import MOST_CHANGES
from daqmon.status.concerns import Level, StationState
from daqmon.status.status_file import ModelState, ModelStatus
from tests.support import load, prometheus
from tests.support.masters import Dnp3Master, Iec104Client, RawDnp3, RawIec104, read_registers
from tests.support.processes import daqmon, json_lines, until
from tests.support.scripted import ScriptedDaemon, breaker_alarm
from tests.support.serving import EVERY_PROTOCOL, Served, serving

DOC = Path(__file__).parents[2] / "docs/control-room.md"
KINDS = {"BI": "Binary", "AI": "Analog", "CT": "Counter"}
GRADES = ("good", "watch", "defective", "unknown")
ALARM, FAILED = ("Binary", 0), ("Binary", 1)
BROADCAST_BIT, RESTART_BIT = 0x01, 0x80
OVERFLOW_BIT, UNSUPPORTED_BIT, UNKNOWN_OBJECT_BIT, PARAMETER_BIT = 0x800, 0x100, 0x200, 0x400
END_OF_INITIALISATION = bytes.fromhex("46 01 0400 0100 000000 00")
LEVEL_2_FORMS = {"Group1Var2", "Group2Var2", "Group20Var1", "Group22Var1", "Group30Var1", "Group32Var1"}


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


_FUTURE_S = itertools.count(round(time.time()) + 1_000_000, 1_000)


@pytest.fixture
def time_s():
    """A time after that of every event so far, whatever the date and the tests' order."""
    return next(_FUTURE_S)


def documented_points():
    """Each row of the one table: the point's registers, DNP3 point, 104 address and metric."""
    rows = re.findall(r"(?m)^\| `(\w+)`[^|]*\| ([\d, ]+) \| (\w\w) (\d+) \| (\d+) \|(?: `(\w+))?", DOC.read_text())
    return {
        name: ([int(one) for one in registers.split(",")], (KINDS[kind], int(index)), int(address), metric)
        for name, registers, kind, index, address, metric in rows
    }


def test_every_output_agrees_in_every_state_of_three_poles(daemon, served, program, tmp_path):
    table = documented_points()
    of_breaker = set(table) - {"monitor_failed", "monitor_warning", "maintenance", "simulated", "heartbeat"}

    def agree(known=True, in_fleet=False, **expected):
        def differences():
            registers = read_registers(program("mbpoll"), served.modbus_port, 20)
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
            status = json_lines("status", "--state-dir", daemon.state, code=None)[0]
            if status["condition"] != GRADES[registers[18]]:
                found.append(status)
            text = served.get("/metrics")[1].decode()
            exported = [state.level for state in StationState if f'state="{state.key}"}} 1' in text]
            if max(exported).name != status["level"]:
                found.append(exported)
            if in_fleet:  # in a few states only, since each waits for a scrape
                listed = [
                    (one["condition"], one["level"]) for one in json_lines("fleet", "--prometheus", prometheus_url)
                ]
                if listed != [(status["condition"], status["level"])]:
                    found.append(listed)
            return found

        until(lambda: not differences(), differences, patience_s=20)

    job = {"job_name": "daqmon", "static_configs": [{"targets": [f"127.0.0.1:{served.port}"]}]}
    with (
        prometheus.running(program("prometheus"), tmp_path, [job]) as prometheus_url,
        Dnp3Master(served.dnp3_port) as master,
        Iec104Client(served.iec104_port) as client,
    ):
        operate = partial(daemon.operate, poles="ABC")
        event = operate(delay_ms=0.7)
        agree(
            condition=0,
            breaker_level=0,
            monitor_failed=0,
            last_verdict=1,
            last_delay_ms=7,
            last_operation_s=int(event.time_s),
        )
        daemon.latch(breaker_alarm(TREND, critical=False))
        agree(breaker_alarm=0, trend_warning=1, breaker_warning=1, breaker_level=1)
        operate("core_jam", 12.36, pole="B")
        agree(breaker_alarm=1, breaker_alarms=1, no_movement=0, last_verdict=2, last_delay_ms=124, breaker_level=2)
        daemon.acknowledge()
        operate()
        agree(breaker_alarm=0, last_verdict=1, condition=2, breaker_level=1)
        operate("no_movement", pole="C")
        agree(breaker_alarm=1, no_movement=1, last_fault=1, breaker_warning=0, condition=2, breaker_level=2)
        daemon.acknowledge()
        daqmon("repair", "--note", "freed the core", "--sensor", "B", "--state-dir", daemon.state)
        prometheus.wait_for(prometheus_url, "daqmon_condition")
        agree(in_fleet=True, condition=2, breaker_level=1)
        daqmon("repair", "--note", "new coil", "--state-dir", daemon.state)
        agree(in_fleet=True, condition=1, breaker_level=1)
        operate()
        agree(in_fleet=True, condition=0, breaker_level=0)
        daemon.latch(breaker_alarm(HISTORY, critical=False))
        agree(breaker_alarm=0, trend_warning=0, breaker_warning=1, urgent_warning=0)
        daemon.latch(breaker_alarm(STALLED, critical=False))
        agree(breaker_alarm=0, urgent_warning=1)
        daemon.acknowledge()
        daemon.fail("disk", critical=False)
        agree(monitor_warning=1, monitor_failed=0, breaker_level=0)
        daemon.recover("disk")
        daemon.fail("device")
        agree(monitor_failed=1, breaker_level=3)
        daemon.recover("device")
        before = daemon.daemon_status
        daemon.beat(model_status=before.model_status.model_copy(update={"learning_sensors": ("B",)}))
        agree(in_fleet=True, monitor_warning=1, breaker_level=3)
        daemon.beat(model_status=ModelStatus(state=ModelState.LEARNING), simulated=True)
        agree(monitor_warning=1, monitor_failed=0, simulated=1, breaker_level=3)
        daemon.beat(model_status=before.model_status, simulated=False)
        restore = daemon.back_up()
        daemon.write(lambda db: maintenance.start(db, 1))
        agree(maintenance=1, monitor_warning=1)
        restore()
        mend = daemon.spoil_archive()
        agree(known=False, monitor_failed=1, breaker_level=3, condition=3)
        mend()
        operate("core_jam")
        daemon.die()
        agree(known=False, monitor_failed=1, breaker_alarm=1, condition=2)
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
        for group, variations in ((2, (1, 2, 3)), (22, (1, 2, 5, 6)), (32, range(1, 9))):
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
    with RawDnp3(served.dnp3_port) as link:
        assert link.ask("c1 01 0102 28 0200 0700 0100")[4:] == bytes.fromhex("010200 0101 01 010200 0707 01")
        for request, bit in (
            ("0102 00 06 09", PARAMETER_BIT),
            ("0102 00 05 01", PARAMETER_BIT),
            ("0300 06", UNKNOWN_OBJECT_BIT),
        ):
            assert indications(link.ask(f"c2 01 {request}")) & bit


def test_each_of_two_masters_gets_every_event_once(daemon, served, time_s):
    with ExitStack() as stack:
        masters = [(stack.enter_context(Dnp3Master(served.dnp3_port)), ALARM) for _ in range(2)]
        masters += [(stack.enter_context(Iec104Client(served.iec104_port)), 1) for _ in range(2)]
        daemon.operate("core_jam", time_s=time_s)
        for master, point in 2 * masters:
            master.read()
            assert alarm_events(master.events, point, 0).count((True, time_s)) == 1


def indications(fragment):
    return int.from_bytes(fragment[2:4], "little")


def flag_states(asdus, address):
    """Of the spontaneous single points at an address."""
    return [asdu[9] for asdu in asdus if asdu[0] == c104.Type.M_SP_TB_1.value and asdu[6] == address]


def test_dnp3_sends_unsolicited_events_to_a_master_that_enables_them_and_to_no_other(daemon, served, time_s):
    with Dnp3Master(served.dnp3_port) as polling, Dnp3Master(served.dnp3_port, unsolicited=True) as enabling:
        daemon.operate("core_jam", time_s=time_s)
        until(lambda: alarm_events(enabling.events, ALARM, time_s) == [(True, time_s)], "an unsolicited response")
        assert alarm_events(polling.events, ALARM, time_s) == []
    with Dnp3Master(served.dnp3_port) as master:
        master.read()


def test_dnp3_repeats_its_answer_to_a_retried_read(daemon, served):
    daemon.operate("core_jam")
    with RawDnp3(served.dnp3_port) as link:
        first = link.ask("c1 01 3c02 06")
        daemon.acknowledge()
        assert link.ask("c1 01 3c02 06") == first
        assert len(link.ask("c2 01 3c02 06")) > len(first)


def test_dnp3_acts_on_a_broadcast_without_answering_it_and_can_restart(served):
    with RawDnp3(served.dnp3_port) as link:
        assert link.ask("c1 0d")[4:8] == bytes.fromhex("3402 0701")  # a cold restart, answered with a delay
        assert indications(link.ask("c2 17")) & RESTART_BIT  # a delay measurement
        link.socket.sendall(link.framed("c3 02 5001 00 0707 00", destination=0xFFFD))  # clears the restart bit
        answer = link.ask("c4 01 0102 06")
        assert (answer[0] & 0x0F, indications(answer) & (BROADCAST_BIT | RESTART_BIT)) == (4, BROADCAST_BIT)
        assert not indications(link.ask("c5 01 0102 06")) & BROADCAST_BIT


def test_dnp3_acknowledges_a_duplicate_link_frame_and_answers_it_once(served):
    request = build_confirmed_user_data(10, 1, True, True, bytes.fromhex("c0 c1 01 0102 06")).to_bytes()
    with RawDnp3(served.dnp3_port) as link:
        link.socket.sendall(build_reset_link_state(10, 1, True).to_bytes() + 2 * request + link.framed("c2 17"))
        frames = [link.frame().user_data[1:2] for _ in range(5)]
        assert frames == [b"", b"", b"\xc1", b"", b"\xc2"]


def test_dnp3_answers_the_request_after_a_half_sent_frame(served):
    with RawDnp3(served.dnp3_port) as link:
        link.socket.sendall(link.framed("c0 17") + link.framed("c1 01" + 60 * " 0102 06")[:20])
        assert link.fragment()[0] == 0xC0
        assert link.ask("c2 17")[0] == 0xC2


def test_104_sends_no_event_twice_when_data_transfer_is_started_again(daemon, served):
    with RawIec104(served.iec104_port) as link:
        link.control(link.START)
        link.backlog()
        for _ in range(5):  # more events than may go unacknowledged
            daemon.operate("core_jam")
            daemon.acknowledge()
        first = [link.receive(acknowledge=False) for _ in range(12)]
        link.control(link.START)
        link.control(link.STOP)
        link.acknowledge()
        until(lambda: link.socket.recv(99, socket.MSG_PEEK).endswith(b"\x23\0\0\0"), "the stop's confirmation")
        link.control(link.START)
        assert flag_states(first + link.backlog(), 1) == [1, 0] * 5


def test_104_refuses_an_interrogation_at_an_object_address(served):
    with RawIec104(served.iec104_port) as link:
        link.control(link.START)
        link.backlog()
        for kind, qualifier in (("64", "14"), ("65", "05")):
            link.send(bytes.fromhex(f"{kind} 01 0600 0100 050000 {qualifier}"))
            assert link.backlog() == [bytes.fromhex(f"{kind} 01 6f00 0100 050000 {qualifier}")]  # negative, cause 47


def test_a_second_control_centre_gets_what_it_missed_through_restarts_of_serve(tmp_path):
    def alarm_comes_and_goes(time_s):
        daemon.operate("core_jam", time_s=time_s)
        daemon.acknowledge()

    def dnp3_alarms(address):
        with Dnp3Master(served.dnp3_port, master=address, fragment_bytes=249) as master:
            master.read()
            master.read()
            assert set(master.forms) <= LEVEL_2_FORMS
            is_lost = any(bits & OVERFLOW_BIT for bits in master.indications)
            return [time_s for value, time_s in alarm_events(master.events, ALARM, 0) if value], is_lost

    def iec104_backlog(source):
        with RawIec104(served.iec104_port, source) as link:
            link.control(link.START)
            return link.backlog()

    words = (*EVERY_PROTOCOL, "--dnp3-master", 1, "--dnp3-master", 2, "--dnp3-fragment-size", 249, "--dnp3-level-2")
    words += ("--iec104-master", "127.0.0.2,127.0.0.3")
    first_s, later_s = 1.7e9, [1.8e9 + number for number in range(8)]
    with ScriptedDaemon(tmp_path) as daemon:
        with serving(tmp_path, *words) as process:
            served = Served.by(process)
            assert iec104_backlog("127.0.0.4") == [END_OF_INITIALISATION]  # it is not configured
            alarm_comes_and_goes(first_s)
            assert dnp3_alarms(1) == ([first_s], False)
            assert flag_states(iec104_backlog("127.0.0.1"), 1) == [1, 0]
            assert iec104_backlog("127.0.0.1") == []
            assert process.stop() == 0
        for time_s in later_s:
            alarm_comes_and_goes(time_s)
        with serving(tmp_path, *words) as process:
            served = Served.by(process)
            assert dnp3_alarms(1) == (later_s, False)
            assert dnp3_alarms(2) == ([first_s, *later_s], False)
            for source, count in (("127.0.0.1", 8), ("127.0.0.2", 9), ("127.0.0.4", 9)):
                backlog = iec104_backlog(source)
                assert backlog[0] == END_OF_INITIALISATION
                assert (flag_states(backlog, 1), flag_states(backlog, 100)) == ([1, 0] * count, [])
            assert iec104_backlog("127.0.0.3") == []  # its partner has had them
            assert "another daqmon serve" in daqmon(*process.popen.args[3:], code=1).stderr
        (tmp_path / "serve" / "scada-events.json").write_text("{")
        with serving(tmp_path, *words) as process:
            served = Served.by(process)
            assert [dnp3_alarms(2), dnp3_alarms(2)] == [([], True), ([], False)]
            assert [flag_states(iec104_backlog("127.0.0.2"), 100) for _ in range(2)] == [[1, 0], []]


def test_an_event_that_a_master_never_acknowledged_is_sent_again(daemon, served, time_s):
    with Dnp3Master(served.dnp3_port) as master:
        master.read()
    time_s += 0.5
    daemon.operate("core_jam", time_s=time_s)
    with RawDnp3(served.dnp3_port) as link:
        assert round(1e3 * time_s).to_bytes(6, "little") in link.ask("c1 01 3c02 06")
    with load.connect(served.iec104_port) as link:
        assert load.is_answered(link, "iec104_port")
        assert link.recv(1)
    with Dnp3Master(served.dnp3_port) as master, Iec104Client(served.iec104_port) as client:
        client.read()
        assert alarm_events(master.events, ALARM, time_s) == alarm_events(client.events, 1, time_s) == [(True, time_s)]


def test_a_long_run_of_operations_signals_its_overflow_and_pushes_no_alarm_out(daemon, served, program, time_s):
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
        assert [event.value for event in client.events if event.point == 100] == [True, False]


def test_dnp3_refuses_every_control_and_write(served):
    results = queue.SimpleQueue()
    with Dnp3Master(served.dnp3_port) as master:
        for operate in (master.master.DirectOperate, master.master.SelectAndOperate):
            for command in (opendnp3.ControlRelayOutputBlock(), opendnp3.AnalogOutputInt32(1)):
                master.indications.clear()
                operate(command, 0, lambda result: results.put([point.state for point in result.to_list()]))
                assert opendnp3.CommandPointState.SUCCESS not in results.get(timeout=60)
                until(lambda: any(bits & UNKNOWN_OBJECT_BIT for bits in master.indications), "IIN 2.1", patience_s=10)
    with RawDnp3(served.dnp3_port) as link:
        for request, bit in (
            ("02 3201 07 01 000000000001", UNKNOWN_OBJECT_BIT),  # set the time
            ("0e", UNSUPPORTED_BIT),  # warm restart
            ("09 1400 06", UNSUPPORTED_BIT),  # freeze and clear
            ("16 3c02 06 0100 06", UNSUPPORTED_BIT),  # assign class
            ("7f", UNSUPPORTED_BIT),  # no such function
        ):
            answer = link.ask(f"c5 {request}")
            assert (answer[0], bool(indications(answer) & bit)) == (0xC5, True), request


def test_104_refuses_every_command_and_setting(served):
    def refusals():
        return [one["type"] for one in client.received[:] if one.get("negative")]

    kinds = [c104.Type.C_SC_NA_1, c104.Type.C_DC_TA_1, c104.Type.C_SE_NC_1]
    with Iec104Client(served.iec104_port) as client:
        for address, kind in enumerate(kinds, 901):
            client.station.add_point(address, kind).transmit(c104.Cot.ACTIVATION)
        client.connection.clock_sync(1, wait_for_response=False)
        client.connection.interrogation(2, wait_for_response=False)
        until(lambda: refusals() == [*kinds, c104.Type.C_CS_NA_1, c104.Type.C_IC_NA_1], refusals)
        client.connection.test(1, wait_for_response=False)
        [answer] = until(lambda: [one for one in client.received[:] if one.get("type") == c104.Type.C_TS_TA_1])
        assert (answer["cot"], answer["negative"]) == (c104.Cot.ACTIVATION_CON, False)
        client.station.add_point(2, c104.Type.M_SP_NA_1).read()
        read = {"type": c104.Type.M_SP_NA_1, "cot": c104.Cot.REQUEST, "negative": False}
        until(lambda: any(read.items() <= one.items() for one in client.received[:]), "the answer to a read")
    with RawIec104(served.iec104_port) as link:
        link.control(link.START)
        link.backlog()
        for kind, cause in ((0x69, 7), (0xFE, 44)):  # a reset of the process, and a type that does not exist
            link.send(bytes([kind]) + bytes.fromhex("01 0600 0100 000000 01"))
            assert link.receive()[:3] == bytes([kind, 1, 0x40 | cause])


def test_garbled_requests_stop_nothing(served):
    chance = random.Random(3)
    for name in load.EXCHANGES:
        with load.connect(getattr(served, name)) as link:
            link.sendall(chance.randbytes(500))
        with load.connect(getattr(served, name)) as link:
            assert load.is_answered(link, name)
    with RawDnp3(served.dnp3_port) as link:
        for _ in range(150):
            function, group = chance.choice((1, 1, 2, 3, 5, 21)), chance.choice((1, 2, 12, 20, 30, 32, 60, 80))
            header = bytes(
                [0xC3, function, group, chance.randrange(4), chance.choice((0, 1, 6, 7, 8, 0x17, 0x28, 0xFF))]
            )
            assert link.ask((header + chance.randbytes(chance.randrange(5))).hex())[1] == 0x81
    with RawIec104(served.iec104_port) as link:
        link.control(link.START)
        link.backlog()
        for kind in range(128):
            link.send(bytes([kind, 1, 6, 0, 1, 0]) + chance.randbytes(chance.randrange(14)))
            assert link.receive()[0] == kind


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
        "from daqmon.outputs import connections; connections._FIRST_REQUEST_TIMEOUT_S = 1\n"
        "from daqmon.serve import process; process._IDLE_TIMEOUT_S = 1"
    )
    addresses = ("--dnp3-address", 77, "--dnp3-master", 3, "--iec104-address", 500, "--dnp3-unsolicited", "off")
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


def test_dnp3_can_announce_a_restart_before_the_master_speaks_and_works_with_no_folder(tmp_path):
    words = ("--dnp3-port", 0, "--dnp3-unsolicited", "on", "--serve-dir", DOC / "no folder")
    with serving(tmp_path, *words) as process, RawDnp3(Served.by(process).dnp3_port) as link:
        assert link.fragment() == bytes.fromhex("f0 82 8000")
        process.wait_for_text("cannot keep SCADA events")


def test_a_missing_extra_gives_the_command_to_install_it(tmp_path):
    missing = "import sys; sys.modules['py1815'] = sys.modules['hat'] = None"
    with serving(tmp_path, "--iec104-port", 0, patch=missing) as process:
        assert process.wait() == 1
    assert "IEC 104 needs the scada extra: pip install 'daqmon[scada]'" in process.output
