"""Cut a stream into frames of one length, wherever its blocks end."""

import numpy as np

from daqmon_drivers.device import Floats

FRAME_SAMPLES = 64  # 2.5 ms: an electrical spike fills under half of one, and an impact rings through several


def strength(frames: Floats) -> Floats:
    """The median deviation in each frame, which neither a spike nor an offset moves."""
    return np.asarray(np.median(np.abs(frames - np.median(frames, axis=1, keepdims=True)), axis=1))


class Framer:
    """Splits a stream into frames, carrying any remainder over to the next call."""

    def __init__(self) -> None:
        self._left: Floats = np.empty(0)

    def feed(self, samples: Floats, first_sample: int) -> tuple[Floats, int]:
        """The frames that these samples complete, and the sample at which the first one starts."""
        start = first_sample - len(self._left)
        joined = np.concatenate([self._left, samples]) if self._left.size else samples
        whole = len(joined) - len(joined) % FRAME_SAMPLES
        self._left = joined[whole:]
        return joined[:whole].reshape(-1, FRAME_SAMPLES), start
