"""The page from a real `daqmon serve`: beside a daemon, behind nginx, and in the demo."""

import io
import os
import re
import shlex
import signal
import socket
import subprocess
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
from playwright.sync_api import expect

from tests.support.logbook import Logbook
from tests.support.processes import Process, daqmon, until
from tests.support.serving import Served, serve, serving
from tests.support.standin import operation

MANUAL = Path(__file__).parents[2] / "docs/page.md"
PROBE = {"closing_input": 3, "amperes_per_volt": 10}


def test_the_page_follows_a_daemon_through_a_device_failure(station, model_file, visitor):
    station.configure(trigger=PROBE, device={"retry_s": 0.2})
    never_gives_up = "from daqmon.monitor import acquisition; acquisition.MOST_ATTEMPTS = None"
    served, daemon = serve(station), station.start("--model", model_file, patch=never_gives_up)
    reader = visitor(served.url)
    reader.open()
    reader.sees("#breaker-state", "OK", "No operation yet")

    station.ni.set(absent=1)
    station.ni.do("fail -88709 100 0 0")
    reader.sees("#banners", "Unknown: the monitor is blind", "NI-DAQmx")
    reader.sees("#monitor-state", "Failed")
    assert reader.page.title().startswith("Unknown: the monitor is blind")
    station.ni.set(absent=0)
    daemon.wait_for("armed", 2)
    reader.wake()
    expect(reader.page).to_have_title(re.compile("^OK"))

    station.ni.play(operation("core_jam", action="reclose", stage="opening", trigger=PROBE))
    reader.sees("#latest", "Sequence OCO", "core_jam")
    reader.sees("#breaker-state", "1 unacknowledged fault alarm")
    reader.follow("Event 1", "#alarms")
    expect(reader.chart("Coil current, A")).to_contain_text("armature stops")
    reader.sees(".figures", "steady coil current")

    daemon.kill()
    reader.wake()
    reader.sees("#banners", "Unknown: the daemon is not running")
    reader.expects_failure("ERR_CONNECTION|ERR_EMPTY_RESPONSE")
    assert served.process.stop() == 0
    reader.wake()
    reader.sees("#offline", "Connection lost: the server does not answer")


@contextmanager
def nginx(program, folder, upstream_port):
    """As the manual sets it up, with only its ports and paths changed. Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    site = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8234", f":{upstream_port}")
    site = re.sub(r"/etc/[\w/]+/", f"{folder}/", site)
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {temporary} {site} }}"
    )

    def listening():
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program("nginx"), "-e", folder / "errors", "-c", folder / "nginx.conf"]) as process:
        try:
            until(listening, "nginx")
            yield f"https://127.0.0.1:{port}/"
        finally:
            process.terminate()


def test_the_documented_proxy_gives_tls_and_a_password(book, model, program, visitor, tmp_path):
    def openssl(*words):
        return subprocess.run([program("openssl"), *words], check=True, capture_output=True, text=True).stdout

    certificate, passwords = tmp_path / "cb1.pem", tmp_path / "daqmon.htpasswd"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", tmp_path / "cb1.key"]
    openssl("req", "-x509", *key, "-out", certificate, "-subj", "/CN=cb1", "-addext", "subjectAltName=IP:127.0.0.1")
    passwords.write_text(f"operator:{openssl('passwd', '-apr1', 'right')}")
    book.use(model)
    book.operate("core_jam")
    with serving(book.state) as process, nginx(program, tmp_path, Served.by(process).port) as url:
        with requests.Session() as client:
            client.trust_env, client.verify = False, str(certificate)
            logins = [None, ("operator", "wrong"), ("operator", "right")]
            assert [client.get(url, auth=login).status_code for login in logins] == [401, 401, 200]
        reader = visitor(url, ignore_https_errors=True, http_credentials={"username": "operator", "password": "right"})
        reader.open()
        reader.follow("Event 1")
        reader.chart("Sensor A, g")
        book.daqmon("ack", "--by", "night shift")
        reader.wake()
        reader.sees("#alarms", "acknowledged by night shift")
        reader.expects_failure("401")
        passwords.write_text("")
        reader.wake()
        reader.sees("#offline", "Connection lost: sign in again")
        reader.page.goto("about:blank")


def test_the_server_only_reads_and_only_for_its_own_names(station):
    served = serve(station, "--allow-host", "cb7.example")
    assert b"the daemon is not running" in served.get("/")[1]
    assert served.get("/history")[0] == 503
    Logbook(station.state).repeat(52, "normal")
    before = station.archive.read_bytes()

    assert served.get("/", Host="cb7.example")[0] == 200
    for path in ("/", "/metrics", "/static/page.js", "/nothing"):
        status, body = served.get(path, Host="elsewhere.example")
        assert (status, b"CB7" in body) == (400, False)
    assert served.get("/", "POST")[0] == 405
    statuses = {"/operation-99": 404, f"/operation-{10**30}": 404, "/history?since=soon": 400, "/history?show=%27": 400}
    statuses |= {"/trend?against=x": 400, "/trend?since=2021-01-01&until=2020-01-01": 200}
    statuses |= dict.fromkeys(
        ["/operation-1", "/trend", "/history?before=x&until=9999-12-31", "/operation-1/report"], 200
    )
    statuses |= dict.fromkeys([f"/alarms?page={10**30}", f"/operation-1?with={10**30}", "/history?before=-1"], 200)
    assert {path: served.get(path)[0] for path in statuses} == statuses
    older = re.search(r'href="([^"]+)" rel="next"', served.get("/history")[1].decode())[1].replace("&amp;", "&")
    assert re.findall(rb">Event (\d+)<", served.get(f"/{older}")[1]) == [b"2", b"1"]
    assert len(zipfile.ZipFile(io.BytesIO(served.get("/operation-1/comtrade")[1])).namelist()) == 2
    assert station.archive.read_bytes() == before


def test_the_demo_explains_its_first_minute_and_leaves_nothing(tmp_path, visitor):
    with Process("demo", "--port", 0, env={"TMPDIR": str(tmp_path)}) as demo:
        url = Served.by(demo).url
        os.kill(daemon := demo.child("--simulate"), signal.SIGSTOP)  # or it might be armed before the page is read
        reader = visitor(url)
        reader.open()
        reader.sees("#banners", "the demonstration is starting", "SIMULATED DATA")
        reader.sees("#demo", "faulty on purpose")
        assert not re.search("Cannot be read|Failed|not running", reader("body").inner_text())
        os.kill(daemon, signal.SIGCONT)
        reader.sees("#recent", "Event 1")
        command = reader("#next-step code").filter(has_text="daqmon ack").first.inner_text()
        daqmon(*shlex.split(command)[1:])
        reader.open("alarms?show=all")
        reader.sees("#alarms", "acknowledged by NAME")
        reader.page.goto("about:blank")
        assert demo.stop() == 0
    assert "shutdown" in demo.output
    assert not list(tmp_path.iterdir())
