"""Start `daqmon serve` on free ports, and ask it for things."""

import http.client
import re
from contextlib import closing
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import Process

EVERY_PROTOCOL = ("--modbus-port", 0, "--dnp3-port", 0, "--iec104-port", 0)


@dataclass(frozen=True)
class Served:
    """A running `daqmon serve`."""

    process: Process
    port: int
    modbus_port: int | None
    dnp3_port: int | None
    iec104_port: int | None

    @classmethod
    def by(cls, process):
        found = process.wait_for_text(r"serving .* at http://127\.0\.0\.1:(\d+)/(.*)")
        ports = {name: int(port) for name, port in re.findall(r"and ([\w ]+) on [\d.]+:(\d+)", found[2])}
        return cls(process, int(found[1]), ports.get("Modbus"), ports.get("DNP3"), ports.get("IEC 104"))

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def get(self, path, method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, headers=headers)
            answer = connection.getresponse()
            return answer.status, answer.read()

    def metrics(self):
        """The metrics by name, with the series of one metric summed."""
        families = text_string_to_metric_families(self.get("/metrics")[1].decode())
        return {one.samples[0].name: sum(sample.value for sample in one.samples) for one in families if one.samples}


def serve(station, *words, **options):
    return Served.by(station.launch("serve", "--port", 0, *words, **options))


def serving(state, *words, **options):
    """The process, for a state directory with no station around it."""
    return Process("serve", "--port", 0, "--state-dir", state, "--serve-dir", state / "serve", *words, **options)
