"""How the DNP3 outstation is configured."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dnp3Settings:
    address: int
    master_addresses: tuple[int, ...]
    fragment_bytes: int  # of the longest response
    unsolicited: Literal["on-request", "on", "off"]
    level_2_events: bool  # whether analog and counter events go without their times, as subset level 2 has them
