"""Where messages go. This is the only module that sees a URL, and none of it leaves here."""

import hashlib
import re
from collections.abc import Sequence
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, OverflowMode

from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.outputs.notify.notice import Matter
from daqmon.outputs.notify.wording import Message

_TYPES = {
    Matter.NO_MOVEMENT: NotifyType.FAILURE,
    Matter.FAULT: NotifyType.FAILURE,
    Matter.MONITOR_FAILED: NotifyType.FAILURE,
    Matter.WARNING: NotifyType.WARNING,
    Matter.MONITOR_RECOVERED: NotifyType.SUCCESS,
    None: NotifyType.INFO,
}
_MOST_PROBLEM_CHARACTERS = 200
_ID_CHARACTERS = 16
_PLAIN_NAME = re.compile(r"[?&](?:to|from)=")  # no secret, and hiding these words would garble every sentence


class Destination:
    def __init__(self, url: str, number: int) -> None:
        # With no images, no message makes its reader's device fetch one from Apprise's site.
        asset = AppriseAsset(app_id="daqmon", app_desc="daqmon", app_url="", image_url_mask="", image_url_logo="")
        service = Apprise.instantiate(url, asset)
        if service is None:
            raise DaqmonError(
                f"notification URL {number} cannot be used: Apprise does not know its scheme, a part of it is missing,"
                " or its service needs another package. A webhook is json://HOST/PATH or jsons://HOST/PATH,"
                " and e-mail is mailtos://USER:PASSWORD@HOST?to=ADDRESS"
            )
        if service.overflow_mode is OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.SPLIT  # or a service could refuse a long message for ever
        self.name = f"{number} ({service.service_name})"
        self.id = hashlib.sha256(url.encode(errors="surrogateescape")).hexdigest()[:_ID_CHARACTERS]
        self.room: int = service.body_maxlen  # characters in one message
        self._apprise = Apprise(service, asset)
        self._secrets = _any_part_of(url)

    def send(self, message: Message) -> str | None:
        """Why it failed, or None."""
        kind = _TYPES[message.matter]
        with self._apprise.notify(message.body, message.title, kind, body_format=NotifyFormat.TEXT) as result:
            if result:
                return None
            said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
        return printable(self._secrets.sub("***", said))[:_MOST_PROBLEM_CHARACTERS] or "it was not accepted"


def destinations(urls: Sequence[str]) -> list[Destination]:
    return [Destination(url, number) for number, url in enumerate(dict.fromkeys(urls), 1)]


def _any_part_of(url: str) -> re.Pattern[str]:
    """Each service keeps its secret in another part, even the host's, and some quote it when they fail."""
    written = re.split(r"[/:@?&=#,]", _PLAIN_NAME.sub("&", url.partition("://")[2]))
    parts = sorted({*written, *map(unquote, written)} - {""}, key=len, reverse=True)
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, parts))})(?![a-z0-9])", re.IGNORECASE)
