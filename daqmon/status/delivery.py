"""The delivery status of notifications, for the page and the metrics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Delivery:
    """The state of delivery to one recipient. Nothing here holds any part of its URL."""

    destination: str  # its place among the URLs, and its service, such as "2 (E-Mail)"
    waiting: int  # notices not yet delivered
    problem: str | None  # None while all is well
    failing_since_s: float | None
