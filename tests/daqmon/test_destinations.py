"""Nothing counts as sent unless it was, and each failure names its cause and no secret."""

import re
import ssl
import subprocess

import pytest
from aiosmtpd.smtp import AuthResult

from daqmon.base.errors import DaqmonError
from daqmon.outputs.notify import messages
from daqmon.outputs.notify.destination import destinations
from daqmon.outputs.notify.outbox import Outbox
from daqmon.outputs.notify.sender import Sender
from tests.support.processes import daqmon
from tests.support.receivers import PASSWORD, TOKEN, MailServer, Webhook, refusing_address

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it where it exists

MESSAGE = messages.test_message("CB7", "host", 1.8e9)


def problem_of(url):
    [destination] = destinations([url])
    problem = destination.send(MESSAGE)
    assert not re.search(f"hunter|{TOKEN}|127.0.0.1", problem or "")
    return problem


@pytest.fixture(scope="module")
def private_ca(program, tmp_path_factory):
    """A server's TLS context, and the file of the certificate that it signed itself."""
    folder = tmp_path_factory.mktemp("ca")
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *words.split(), *names], cwd=folder, capture_output=True, check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return tls, str(folder / "ca.pem")


@pytest.mark.parametrize(("status", "cause"), [(302, "redirects"), (303, "redirects"), (401, "rejected the login")])
def test_a_webhook_that_did_not_take_the_message_has_failed(status, cause):
    with Webhook() as hook:
        hook.status = status
        assert cause in problem_of(hook.url)


@pytest.mark.parametrize("between", [",", ";", "; ", "%3B", "%20", "&", "&to=", "&cc=", "&bcc=a@x.net;"])
def test_every_recipient_is_reached_however_they_are_listed(between):
    with MailServer() as mail:
        url = mail.url.replace("duty@example.net", f"a@x.net{between}b@x.net;format=text")
        assert [one.send(MESSAGE) for one in destinations([url])] == [None, None]
        assert sorted(mail.subjects) == ["a@x.net", "b@x.net"]


@pytest.mark.parametrize(
    ("listed", "reached", "mistyped"),
    [
        ("/a@x.net;b@x.net,c@x.net?to=d@x.net", "a b c d", []),
        ("/a@x.net,b.x.net/?format=text", "a", ["b.x.net"]),
        ("?to=b.x.net%20a@x.net,Cy%20Jones%20c@x.net", "a c", ["b.x.net"]),
        ("?to=sean.o'brien@x.net", "sean.o'brien", []),
        ("?to=a@x.net&cc=o%27brien@x.net&bcc=Ann%20d'arcy@x.net", "a d'arcy o'brien", []),
    ],
)
def test_no_part_of_a_list_is_taken_for_a_name(listed, reached, mistyped):
    with MailServer() as mail:
        url = f"{mail.url.partition('?')[0]}{listed}&from=cb7@x.net"
        problems = filter(None, [one.send(MESSAGE) for one in destinations([url])])
        assert [problem.split("'")[1] for problem in problems] == mistyped
        assert mail.subjects == {f"{name}@x.net": mail.titles[:1] for name in reached.split()}


def test_a_name_before_an_address_is_no_recipient():
    assert len(destinations(['mailto://127.0.0.1?from=a@x.net&to="Desk, Duty" <a@x.net>,Night Shift <b@x.net>'])) == 2


@pytest.mark.parametrize("between", [",", ";", "%20", "&cc="])
def test_a_mistyped_recipient_is_named_and_the_others_are_reached(tmp_path, between):
    with MailServer() as mail:
        url = f"{mail.url}{between}b.example.net"
        done = daqmon("notify-test", "--state-dir", tmp_path, "--notify", url, code=1)
        assert "1.2 (E-Mail) failed: 'b.example.net' is not an e-mail address" in done.stderr
        assert list(mail.subjects) == ["duty@example.net"]
    _, mistyped = destinations([url])
    assert "b.example.net" in Sender(mistyped, Outbox(tmp_path / "outbox.json")).delivery.problem  # before any alarm


def test_a_recipient_that_another_service_drops_is_reported():
    """Nothing is sent here: the URL is only parsed."""
    _, dropped = destinations([f"clicksend://user:{TOKEN}@15551230001/12"])
    assert "not understood" in dropped.problem


def test_a_private_ca_is_named_and_its_cure_works(private_ca, monkeypatch):
    tls, ca_file = private_ca
    with Webhook(tls) as hook, MailServer(tls_context=tls) as mail:
        urls = [hook.url.replace("json:", "jsons:"), mail.url.replace("mailto:", "mailtos:")]
        for url in urls:
            assert "for a private CA, set SSL_CERT_FILE and REQUESTS_CA_BUNDLE" in problem_of(url)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(name, ca_file)
        assert list(map(problem_of, urls)) == [None, None]


def test_a_mail_servers_refusals_are_told_apart(private_ca):
    def reject(*_):
        return AuthResult(success=False, handled=False)

    with MailServer(tls_context=private_ca[0], authenticator=reject) as mail:
        assert "rejected the login" in problem_of(mail.url.replace("://", f"s://duty:{PASSWORD}@") + "&verify=no")
        mail.refused = {"duty@example.net"}
        assert "refused the recipient" in problem_of(mail.url)
    with MailServer() as mail:
        assert "offers no TLS" in problem_of(mail.url.replace("mailto:", "mailtos:"))


def test_a_closed_port_and_a_port_without_tls_are_told_apart():
    with refusing_address() as address, Webhook() as hook:
        assert "connection was refused" in problem_of(f"json://{address}/{TOKEN}")
        assert "TLS could not be started" in problem_of(hook.url.replace("json:", "jsons:"))


def test_a_space_in_a_url_is_named(tmp_path):
    environment = {"DAQMON_NOTIFY": f"json://127.0.0.1/hooks/night {TOKEN}"}
    said = daqmon("notify-test", "--state-dir", tmp_path, env=environment, code=1).stderr
    assert "write each space in that as %20" in said
    assert TOKEN not in said
    with pytest.raises(DaqmonError, match="it has a space in it"):
        destinations(["json:// /hooks"])
