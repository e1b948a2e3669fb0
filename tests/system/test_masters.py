"""SCADA masters that do not take turns: they wait for `serve` to speak first, or ask again before an answer."""

import struct
from contextlib import ExitStack

from tests.support import load
from tests.support.masters import Dnp3Master, RawDnp3
from tests.support.processes import until
from tests.support.scripted import ScriptedDaemon
from tests.support.serving import Served, serving

NULL_RESPONSE = bytes.fromhex("f0 82")  # unsolicited, and to be confirmed
RESTART_BIT = 0x80


def test_masters_that_rely_on_unsolicited_responses_get_the_alarms_after_a_restart(tmp_path):
    words, time_s = ("--dnp3-master", 1, "--dnp3-master", 2), 1_810_000_000.0
    with ScriptedDaemon(tmp_path) as daemon, ExitStack() as stack:
        with serving(tmp_path, "--dnp3-port", 0, *words) as process:
            port = Served.by(process).dnp3_port
            masters = [stack.enter_context(Dnp3Master(port, master=number, unsolicited=True)) for number in (1, 2)]
            for master in masters:
                master.read()  # which comes after all of its start-up tasks
            assert process.stop() == 0
        with serving(tmp_path, "--dnp3-port", port, *words) as process:
            Served.by(process)
            daemon.operate("core_jam", time_s=time_s)
            alarm = (("Binary", 0), True, True, time_s)
            until(lambda: all(alarm in master.events for master in masters), "the alarm at each master")


def test_a_master_that_polls_late_and_never_confirms_is_answered_without_delay(tmp_path):
    never_retries = (
        "import py1815.session as s; s.Session.__init__.__kwdefaults__['unsolicited_confirm_timeout'] = 600\n"
        "from daqmon.outputs import dnp3; dnp3._SILENCE_S = 0.1"
    )
    with serving(tmp_path, "--dnp3-port", 0, patch=never_retries) as process:
        with RawDnp3(Served.by(process).dnp3_port) as link:
            assert link.fragment()[:2] == NULL_RESPONSE
            answers = [link.ask(f"c{sequence} 01 0102 06") for sequence in (1, 2)]
        assert [(answer[0], answer[2] & RESTART_BIT) for answer in answers] == [
            (0xC1, RESTART_BIT),
            (0xC2, RESTART_BIT),
        ]


def test_modbus_answers_each_of_several_requests_that_come_together(tmp_path):
    requests = [struct.pack(">HHHBBHH", number, 0, 6, 1, 4, 0, 1) for number in range(5)]  # each reads one register
    answer = struct.Struct(">H9x")  # its transaction's number, and the rest
    with serving(tmp_path, "--modbus-port", 0) as process, load.connect(Served.by(process).modbus_port) as link:
        link.sendall(b"".join(requests))
        with link.makefile("rb") as answers:
            assert sorted(answer.iter_unpack(answers.read(5 * answer.size))) == [(number,) for number in range(5)]
