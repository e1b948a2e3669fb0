"""The recipients of messages, from Apprise URLs. No part of a URL leaves this module."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode

from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.outputs.notify.messages import Message
from daqmon.outputs.notify.notice import NoticeCategory

_TYPES = {
    NoticeCategory.NO_MOVEMENT: NotifyType.FAILURE,
    NoticeCategory.FAULT: NotifyType.FAILURE,
    NoticeCategory.DEFECTIVE: NotifyType.FAILURE,
    NoticeCategory.DEFECT_CLEARED: NotifyType.SUCCESS,
    NoticeCategory.MONITOR_FAILED: NotifyType.FAILURE,
    NoticeCategory.WARNING: NotifyType.WARNING,
    NoticeCategory.MONITOR_RECOVERED: NotifyType.SUCCESS,
    None: NotifyType.INFO,
}
_MOST_PROBLEM_CHARACTERS = 200
_ID_CHARACTERS = 16
_EMAIL = "mailto"
_PLAIN_NAME = re.compile(r"[?&](?:to|from)=")  # no secret, and hiding these words would garble every sentence
# With no images, no message makes its reader's device fetch one from Apprise's site.
_ASSET = AppriseAsset(app_id="daqmon", app_desc="daqmon", app_url="", image_url_mask="", image_url_logo="")


class Destination:
    """One recipient of a URL, or the whole URL where its service takes all of them in one request."""

    def __init__(self, url: str, number: str, recipient: object = None) -> None:
        service: Any = _service(url, number)
        self.id = _digest(url)
        if recipient is not None:
            self.id += f"-{_digest(repr(recipient))}"
            service.targets = [recipient]
            if service.protocol == _EMAIL:
                service.cc, service.bcc = set(), set()
        self.name = f"{number} ({service.service_name})"
        self.most_characters: int = service.body_maxlen  # in one message
        self._apprise = Apprise(service, _ASSET)
        self._secrets = _any_part_of(url)

    def send(self, message: Message) -> str | None:
        """Send a message, and return why that failed, or None."""
        kind = _TYPES[message.category]
        with self._apprise.notify(message.body, message.title, kind, body_format=NotifyFormat.TEXT) as result:
            if result:
                return None
            said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
        return printable(self._secrets.sub("***", said))[:_MOST_PROBLEM_CHARACTERS] or "it was not accepted"


def destinations(urls: Sequence[str]) -> list[Destination]:
    """A destination for each recipient.

    Apprise fails a whole URL if one recipient is refused, so a retry would repeat the message to the rest.
    """
    found = []
    for number, url in enumerate(dict.fromkeys(urls), 1):
        recipients = _recipients(_service(url, str(number)))
        if len(recipients) > 1:
            found += [Destination(url, f"{number}.{place}", one) for place, one in enumerate(recipients, 1)]
        else:
            found.append(Destination(url, str(number)))
    return found


def _service(url: str, number: str) -> NotifyBase:
    service = Apprise.instantiate(url, _ASSET)
    if service is None:
        raise DaqmonError(
            f"notification URL {number} cannot be used: Apprise does not know its scheme, a part of it is missing,"
            " or its service needs another package. A webhook is json://HOST/PATH or jsons://HOST/PATH,"
            " and e-mail is mailtos://USER:PASSWORD@HOST?to=ADDRESS"
        )
    if service.overflow_mode is OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.SPLIT  # or a service could refuse a long message for ever
    return service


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
    written = re.split(r"[/:@?&=#,]", _PLAIN_NAME.sub("&", url.partition("://")[2]))
    parts = sorted({*written, *map(unquote, written)} - {""}, key=len, reverse=True)
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, parts))})(?![a-z0-9])", re.IGNORECASE)
