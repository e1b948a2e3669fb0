"""A device that plays a continuous recording."""

from collections.abc import Callable, Iterable, Iterator

from daqmon_drivers.device import BLOCK_SAMPLES, Block, DeviceError, Pacer


class ReplayDevice:
    """A `Device` that plays a recording once, in real time if `paced`."""

    source = "replay"
    settle_samples = 0

    def __init__(self, name: str, chunks: Callable[[], Iterable[Block]], paced: bool) -> None:
        """`chunks` gives the recording from its start, at 25.6 kS/s, in pieces of any length."""
        self._name = name
        self._chunks = chunks
        self._pacer = Pacer() if paced else None
        self._blocks: Iterator[Block] | None = None

    def open(self) -> str:
        self._blocks = (
            chunk.part(start, start + BLOCK_SAMPLES)
            for chunk in self._chunks()
            for start in range(0, chunk.length, BLOCK_SAMPLES)
        )
        return f"replay of {self._name}"

    def read(self, enough_samples: int = BLOCK_SAMPLES) -> Block:
        if self._blocks is None:
            raise DeviceError("the recording is not open")
        block = next(self._blocks, None)
        if block is None:
            raise EOFError
        if self._pacer:
            self._pacer.wait(block.length)
        return block

    def close(self) -> None:
        self._blocks = None
