"""The recipients of messages, from Apprise URLs, and why a delivery failed. No secret in a URL is ever shown."""

import hashlib
import logging
import os
import re
import smtplib
import socket
import ssl
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, LogCapture, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.utils.parse import is_email, parse_emails

from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.outputs.notify.messages import Message

# OpenSSL's codes for a certificate that is signed by itself, or by an authority that is not known.
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
_WRONG_NAME = (62, 64)
_LOGIN_REJECTED = "the server rejected the login; check the user and the password, and write @ as %40 and / as %2F"
_HTTP_STATUS = re.compile(r"error=(\d{3})\b")  # as Apprise's warnings give it
_MOST_PROBLEM_CHARACTERS = 200
_ID_CHARACTERS = 16
_EMAIL = "mailto"
_PLAIN_NAME = re.compile(r"[?&](?:to|from)=")  # no secret, and hiding these words would garble every sentence
_RECIPIENT_KEYS = ("to", "cc", "bcc")
_MAIL_PATH = re.compile(r"(mailtos?://[^/?]*)/([^?]+)", re.IGNORECASE)  # where recipients may stand too
_LIKE_AN_ADDRESS = re.compile(r"\S+\.[a-z]{2,}\b")  # a word that ends as a domain does
_LEFT_OUT = re.compile(r"\b(dropp|ignor|skipp)(ed|ing)\b|\binvalid\b", re.IGNORECASE)  # in Apprise's warnings
# With no images, no message makes its reader's device fetch one from Apprise's site.
# A redirect would turn the request into a GET without the message, and a login page would answer that with success.
_ASSET = AppriseAsset(
    app_id="daqmon", app_desc="daqmon", app_url="", image_url_mask="", image_url_logo="", http_redirects=False
)
# Apprise logs some exceptions only for debugging. Such lines hold URLs, so they must reach no handler but its own.
logging.getLogger("apprise").setLevel(logging.DEBUG)
logging.getLogger("apprise").propagate = False


def _explanation(error: BaseException | None, warnings: str) -> str | None:
    """The cause and cure of a failure, from the error that Apprise caught or else from its warnings."""
    while error:
        if known := _explained(error):
            return known
        error = error.__cause__ or error.__context__  # libraries wrap the error that says most
    status = _HTTP_STATUS.search(warnings)
    if status and status[1].startswith("3"):
        return "the server redirects, perhaps to a login page; give the final address, with the login that it needs"
    if status and status[1] in ("401", "403"):
        return _LOGIN_REJECTED
    return None


def _explained(error: BaseException) -> str | None:
    match error:
        case ssl.SSLCertVerificationError() if error.verify_code in _UNKNOWN_AUTHORITY:
            return (
                "the server's certificate is from an authority that is not trusted; for a private CA,"
                " set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to a file that holds its certificate"
            )
        case ssl.SSLCertVerificationError() if error.verify_code in _WRONG_NAME:
            return "the server's certificate is for another name; use the name that is in the certificate"
        case ssl.SSLCertVerificationError():
            return f"the server's certificate is not valid: {error.verify_message}; renew it, or set this host's clock"
        case ssl.SSLError():
            return "TLS could not be started; check the port, and whether the server uses TLS on it"
        case smtplib.SMTPAuthenticationError():
            return _LOGIN_REJECTED
        case smtplib.SMTPNotSupportedError():
            return "the mail server offers no TLS, or no login without it; choose between mailto:// and mailtos://"
        case smtplib.SMTPRecipientsRefused():
            return "the mail server refused the recipient; check the address, and whether it relays for this host"
        case smtplib.SMTPSenderRefused():
            return f"the mail server refused the sender, with code {error.smtp_code}; check from= and the login"
        case smtplib.SMTPResponseException():
            return f"the mail server answered with code {error.smtp_code}; its log says why"
        case socket.gaierror():
            return "the server's name was not found; check it, and this host's DNS"
        case TimeoutError():
            return "the server did not answer in time; check the link, and any firewall"
        case ConnectionRefusedError():
            return "the connection was refused; check the port, and that the server is running"
        case OSError(errno=int(code)):
            return f"the link failed: {os.strerror(code)}"
    return None


class Destination:
    """One recipient of a URL, or the whole URL where its service takes all of them in one request."""

    def __init__(self, url: str, number: str, recipient: object = None, problem: str | None = None) -> None:
        """Prepare a destination. One with a `problem` is written wrongly in the URL, and always fails."""
        service: Any = _service(url, number)
        self.id = _digest(url)
        if recipient is not None:
            self.id += f"-{_digest(repr(recipient))}"
            service.targets = [recipient]
            if service.protocol == _EMAIL:
                service.cc, service.bcc = set(), set()
        self.name = f"{number} ({service.service_name})"
        self.problem = problem
        self.most_characters: int = service.body_maxlen  # in one message
        self._apprise = Apprise(service, _ASSET)
        self._secrets = _any_part_of(url)

    def send(self, message: Message) -> str | None:
        """Send a message, and return why that failed, or None."""
        if self.problem:
            return self.problem
        # Apprise swallows exceptions, but logs each while it is being handled.
        errors: list[BaseException | None] = []
        with self._apprise.notify(
            message.body,
            message.title,
            NotifyType(message.type),
            body_format=NotifyFormat.TEXT,
            log_level=logging.DEBUG,
            log_callback=lambda _entry, _service: errors.append(sys.exception()),
        ) as result:
            if result:
                return None
            warnings = [entry.message for entry in result.logs() if entry.level in ("WARNING", "ERROR")]
        said = " ".join(dict.fromkeys(warnings))
        cause = _explanation(next(filter(None, reversed(errors)), None), said)
        said = _without(self._secrets, said) or "it was not accepted"
        return f"{cause} ({said})" if cause else said


def destinations(urls: Sequence[str]) -> list[Destination]:
    """A destination for each recipient, and one that always fails for each that Apprise would leave out.

    Apprise fails a whole URL if one recipient is refused, so a retry would repeat the message to the rest.
    """
    found = []
    for number, url in enumerate(dict.fromkeys(urls), 1):
        with LogCapture(level=logging.WARNING, fmt="%(message)s") as warnings:
            service = _service(url, str(number))
            problems = _left_out(url, service, warnings.getvalue().splitlines())
        recipients = _recipients(service)
        if len(recipients) > 1:
            own = [Destination(url, f"{number}.{place}", one) for place, one in enumerate(recipients, 1)]
        else:
            own = [Destination(url, str(number))]
        for place, problem in enumerate(problems, len(own) + 1):
            own.append(Destination(url, f"{number}.{place}", recipient=problem, problem=problem))
        found += own
    return found


def _service(url: str, number: str) -> NotifyBase:
    service = Apprise.instantiate(_with_whole_lists(url), _ASSET)
    if service is None:
        cause = "Apprise does not know its scheme, a part of it is missing, or its service needs another package"
        if "://" not in url:
            cause = "it has no scheme. If it is the rest of the URL before it, write each space in that as %20"
        elif re.search(r"\s", url):
            cause = "it has a space in it; remove that, or write it as %20"
        raise DaqmonError(
            f"notification URL {number} cannot be used: {cause}. A webhook is json://HOST/PATH or jsons://HOST/PATH,"
            " and e-mail is mailtos://USER:PASSWORD@HOST?to=ADDRESS"
        )
    if service.overflow_mode is OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.SPLIT  # or a service could refuse a long message for ever
    if service.protocol == _EMAIL:
        _restore_apostrophes(service, unquote(url))
    return service


def _restore_apostrophes(mail: Any, url: str) -> None:
    """Make an address such as o'brien@example.net whole. Apprise takes its start for a name, and mails brien."""

    def whole(name: str | None, address: str) -> str:
        joined = f"{name.split()[-1]}'{address}" if name else address
        return joined if joined in url else address

    mail.cc = {whole(mail.names.get(address), address) for address in mail.cc}
    mail.bcc = {whole(mail.names.get(address), address) for address in mail.bcc}
    for place, (name, address) in enumerate(mail.targets):
        if whole(name, address) != address:
            mail.targets[place] = (False, whole(name, address))


def _split_url(url: str) -> tuple[str, dict[str, list[str]], list[str]]:
    """A URL's start; its recipients, as written, under `to`, `cc` and `bcc`; and its query's other fields."""
    start, _, query = url.partition("?")
    lists: dict[str, list[str]] = {}
    if mail_path := _MAIL_PATH.fullmatch(start):
        start, lists["to"] = mail_path[1], re.split("[/;]", mail_path[2])
    others: list[str] = []
    key = ""
    for field in re.split("[&;]", query):
        value = field  # with no key of its own, it goes on from the field before
        if "=" in field:
            key, _, value = field.partition("=")
            key = key.strip().lower()
        if key in _RECIPIENT_KEYS:
            lists.setdefault(key, []).append(value)
        else:
            others.append(field)
    return start, lists, others


def _with_whole_lists(url: str) -> str:
    """The URL with each list of recipients in one field. Apprise ends a field at `;`, and keeps the last of a name."""
    start, lists, others = _split_url(url)
    if not lists:
        return url
    fields = [f"{key}={','.join(values)}" for key, values in lists.items()]
    return f"{start}?{'&'.join([*others, *fields])}"


def _left_out(url: str, service: Any, warnings: list[str]) -> list[str]:
    """A message for each recipient that is in the URL, and that the service will not send to."""
    unusable = []
    if service.protocol == _EMAIL:  # Apprise picks the addresses out of a list, and says nothing of the rest
        _, lists, _ = _split_url(url)
        for values in lists.values():
            rest = unquote(",".join(values))
            for address in parse_emails(rest):
                if email := is_email(address):
                    rest = rest.replace(address, ",", 1)
                    if f"{email['name']} {email['full_email']}" in address:  # it takes all before a space for a name
                        unusable += _LIKE_AN_ADDRESS.findall(email["name"])
            unusable += [entry.strip() for entry in re.split("[,;]", rest) if entry.strip()]
    problems = [f"{_shown(entry)!r} is not an e-mail address; correct it in the URL" for entry in unusable]
    for warning in warnings:
        if _LEFT_OUT.search(warning) and not any(entry in warning for entry in unusable):
            problems.append(
                f"a part of the URL was not understood; correct it ({_without(_any_part_of(url), warning)})"
            )
    return list(dict.fromkeys(problems))


def _without(secrets: re.Pattern[str], text: str) -> str:
    return _shown(secrets.sub("***", text))


def _shown(text: str) -> str:
    return printable(text)[:_MOST_PROBLEM_CHARACTERS]


def _recipients(service: Any) -> list[object]:
    """The entries of a service's `targets`, if it makes one request for each of them and no other."""
    targets = getattr(service, "targets", None)
    if not isinstance(targets, list) or len(targets) != len(service):
        return []
    if service.protocol == _EMAIL:
        copies = (service.cc | service.bcc) - {address for _name, address in targets}
        targets = [*targets, *((False, address) for address in sorted(copies))]
    return list({repr(target): target for target in targets}.values())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:_ID_CHARACTERS]


def _any_part_of(url: str) -> re.Pattern[str]:
    """A pattern for each part of a URL. A secret may be in any part, and some services quote it when they fail."""
    written = re.split(r"[/:@?&=#,;\s]", _PLAIN_NAME.sub("&", url.partition("://")[2]))
    parts = sorted({*written, *map(unquote, written)} - {""}, key=len, reverse=True)
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, parts))})(?![a-z0-9])", re.IGNORECASE)
