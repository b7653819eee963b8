"""Reads a length of time: as a manifest has it, or in words."""

import math
import re

from dibs.api import durations
from dibs.cli.errors import Failure
from dibs.cli.times.showing import duration


def seconds(flag: str, text: str) -> float:
    if (found := find(flag, text)) is None:
        raise Failure(f'{flag}: "{text}" is not a length of time: write one such as 90m, 8h, 2d12h or 1w')
    return found


def length(flag: str, text: str) -> int:
    return round(seconds(flag, text))


def for_manifest(flag: str, text: str) -> str:
    """As it was typed if that is in Go's syntax, which the CRDs of every release take."""
    found = seconds(flag, text)
    is_go = re.fullmatch(durations.PATTERN, text, re.ASCII) and not re.search("[dw]", text)
    return text if is_go else duration(math.ceil(found))


def find(flag: str, text: str) -> float | None:
    """None if it is no length at all. One that is ambiguous or too long is a Failure."""
    stated = " ".join(text.split())
    if parts := re.fullmatch(r"(\d+):([0-5]\d)", stated):
        first, second = map(int, parts.groups())
        raise Failure(f'{flag}: "{text}" is ambiguous: write {first}h{second}m or {first}m{second}s')
    if parts := re.fullmatch(r"([\d.]+) ?M", stated):
        raise Failure(f'{flag}: "{text}" is ambiguous: write {parts[1]}m for minutes, and months in days')
    if not re.fullmatch(durations.PATTERN, stated, re.ASCII):
        if (in_words := _in_words(stated)) is None:
            return None
        stated = f"{min(in_words, 10**10):f}s"
    try:
        return durations.parse(stated)
    except ValueError:
        raise Failure(f'{flag}: "{text}" is too long: the most is {durations.LONGEST}') from None


def _in_words(text: str) -> float | None:
    from pytimeparse.timeparse import timeparse

    # It would take a sign, ":30" for seconds, and "1h/2m" for a sum.
    if not re.fullmatch(r"[\w.][\w.,: -]{0,63}", text, re.ASCII):
        return None
    return timeparse(re.sub(r"^an? ", "1 ", text.lower()).replace(" and ", " "))
