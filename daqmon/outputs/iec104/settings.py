"""How the IEC 104 server is configured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Iec104Settings:
    common_address: int
    masters: tuple[tuple[str, ...], ...]  # the IP addresses of each, which share one queue
