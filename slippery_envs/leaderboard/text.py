"""Numbers and names as text that is the same on every machine."""

import math
from collections.abc import Iterable

MISSING = "n/a"


def settled(value: float) -> float:
    """Without the last bits, which differ between machines and could tip a later rounding."""
    return float(f"{value:.11g}") + 0.0


def rounded(value: float, digits: int = 7) -> float | int | None:
    """For data files: whole numbers exactly, others to `digits` significant digits, and None if not finite."""
    if not math.isfinite(value):
        return None
    value = settled(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else float(f"{value:.{digits}g}")


def decimals_for(values: Iterable[float], digits: int = 4) -> int:
    """The decimals that give the largest value `digits` digits, be it a return or an accuracy."""
    largest = max((abs(settled(value)) for value in values if math.isfinite(value)), default=0)
    return min(max(digits - 1 - math.floor(math.log10(largest)), 0), 10) if largest else 0


def number(value: float, decimals: int = 0) -> str:
    if not math.isfinite(value):
        return MISSING
    return f"{value:.3e}" if abs(value) >= 1e15 else f"{settled(value):z,.{decimals}f}"


def steps(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < math.inf:
            return f"{settled(value / size):.4g}{suffix}"
    return f"{settled(value):.4g}" if math.isfinite(value) else MISSING


def printable(text: str) -> str:
    """On one line, with control characters spelt out, so that a name can neither steer a terminal nor end a row."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
