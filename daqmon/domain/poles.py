"""Look poles up by sensor name."""

from collections.abc import Sequence

from daqmon.base.errors import DaqmonError


def sensor_positions(names: Sequence[str], wanted: Sequence[str]) -> frozenset[int]:
    """The positions of the sensors that are named, in any letter case."""
    positions = {name.casefold(): index for index, name in enumerate(names)}
    for name in wanted:
        if name.casefold() not in positions:
            raise DaqmonError(f"no sensor is named {name!r}; there are {', '.join(names) or 'none'}")
    return frozenset(positions[name.casefold()] for name in wanted)
