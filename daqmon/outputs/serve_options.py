"""How the SCADA servers are configured."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dnp3Settings:
    address: int
    master_addresses: tuple[int, ...]
    fragment_bytes: int  # of the longest response
    unsolicited: Literal["on-request", "on", "off"]
    level_2_events: bool  # whether analog and counter events go without their times, as subset level 2 has them


@dataclass(frozen=True)
class Iec104Settings:
    common_address: int
    masters: tuple[tuple[str, ...], ...]  # the IP addresses of each, which share one queue
