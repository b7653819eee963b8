"""Durations in Go's syntax, the one that Kubernetes uses, and with days of 24 hours and weeks."""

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
    "d": 24 * 3600 * 10**9,
    "w": 7 * 24 * 3600 * 10**9,
}
_MOST_NANOSECONDS = 2**63 - 1
LONGEST = "2562047h"
# It is short, as the length of a CRD's pattern counts against the API server's budget for CEL.
_PART = re.compile(r"(\d+(\.\d*)?|\.\d+)([nu" "\u00b5\u03bc" "m]?s|[mhdw])", re.ASCII)
PATTERN = rf"^\+?(0|({_PART.pattern})+)$"
ADVICE = "write one such as 90s, 1h30m, 30d or 2w"


def parse(value: str | int) -> float:
    """Seconds. Only 0 needs no unit; unlike in Go, a negative duration is refused."""
    text = str(value)
    if not re.fullmatch(PATTERN, text, re.ASCII):
        raise ValueError(f"{value!r} is not a duration of 0 or more: {ADVICE}")
    nanoseconds = sum(int(Fraction(part[1]) * _NANOSECONDS[part[3]]) for part in _PART.finditer(text))
    if nanoseconds > _MOST_NANOSECONDS:
        raise ValueError(f"{value!r} is too long: write a duration of at most {LONGEST}")
    return nanoseconds / 10**9
