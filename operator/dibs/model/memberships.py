"""What an owner's annotation says of the set that it joined. That outlasts the member, and the set."""

from functools import lru_cache
from typing import NamedTuple

import orjson


class Membership(NamedTuple):
    set: str  # the uid
    queue: str
    # Its window: the start as it was when the pod joined, and the end as last edited.
    # Both are 0 for a set without a schedule.
    start: float
    end: float
    asked: bool = False  # the pod required a reservation, and so has agreed to leave after its window


def parse(text: str) -> tuple[str, Membership | None, bool]:
    """From reservation-allocated: the reservation's uid, the membership, and whether the pod borrows."""
    try:
        raw = orjson.loads(text)
        uid = str(raw["uid"])
    except (ValueError, KeyError, TypeError):
        return "", None, False
    try:
        window = float(raw["start"]), float(raw["end"])
        return uid, _shared(str(raw["set"]), str(raw["queue"]), *window, raw.get("asked") is True), False
    except (ValueError, KeyError, TypeError):
        return uid, None, raw.get("borrowed") is True


_shared = lru_cache(maxsize=1024)(Membership)
