"""The TDMS properties that say where an export was recorded: the breaker, and how each sensor was set up."""

from pathlib import Path

from nptdms import TdmsFile

from daqmon.domain.capture import Capture
from daqmon.domain.channel import Channel

BREAKER = "breaker"
_FIELDS = {"sensor_setup": "identity", "sensor_position": "position", "sensor_mounting": "mounting"}


def channel_properties(channel: Channel) -> dict[str, str]:
    """The properties to write for one channel."""
    return {key: value for key, field in _FIELDS.items() if (value := getattr(channel, field))}


def with_site(capture: Capture, path: Path) -> Capture:
    """A capture that was read from `path`, with the breaker and the sensors' details if the file states them."""
    if path.suffix.lower() != ".tdms":
        return capture
    file = TdmsFile.read_metadata(path)
    stated = {channel.name: channel.properties for group in reversed(file.groups()) for channel in group.channels()}
    channels = []
    for channel in capture.context.channels:
        own = stated.get(channel.name, {})
        channels.append(
            channel.model_copy(update={field: str(own[key]) for key, field in _FIELDS.items() if key in own})
        )
    return capture.with_context(breaker=str(file.properties.get(BREAKER, "")), channels=tuple(channels))
