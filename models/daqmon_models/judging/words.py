"""Small phrases that the evidence is made of."""


def signed(value: float, digits: int = 1) -> str:
    return f"{round(value, digits) + 0.0:+.{digits}f}"


def late(shift_ms: float) -> str:
    return f"{abs(shift_ms):.1f} ms {'late' if shift_ms > 0 else 'early'}"


def slow(change_ms: float) -> str:
    return f"{abs(change_ms):.1f} ms {'slow' if change_ms > 0 else 'quick'}"


def shifted(percent: float) -> str:
    return f"resonances {abs(percent):.1f}% {'higher' if percent > 0 else 'lower'}"
