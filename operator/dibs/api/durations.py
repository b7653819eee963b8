"""Durations in Go's syntax, the one that Kubernetes uses."""

import re
from fractions import Fraction

# Go takes both the micro sign and the Greek letter mu.
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\u00b5s": 10**3,
    "\u03bcs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_LONGEST = 2**63 - 1
LONGEST = "2562047h"
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
PATTERN = rf"^\+?(0|({_PART.pattern})+)$"
ADVICE = "write hours, minutes and seconds, such as 90s, 1h30m, or 168h for 7 days"


def parse(value: str | int) -> float:
    """Seconds. Only 0 needs no unit; unlike in Go, a negative duration is refused."""
    text = str(value)
    if not re.fullmatch(PATTERN, text):
        raise ValueError(f"{value!r} is not a duration of 0 or more: {ADVICE}")
    nanoseconds = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _PART.findall(text))
    if nanoseconds > _LONGEST:
        raise ValueError(f"{value!r} is too long: write a duration of at most 2562047h")
    return nanoseconds / 10**9
