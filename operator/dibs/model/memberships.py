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


def parse(text: str) -> tuple[str, Membership | None, bool, float]:
    """From reservation-allocated: a pod's `holder`, `membership`, `borrows` and `node_created`."""
    try:
        raw = orjson.loads(text)
        uid, node_created = str(raw["uid"]), float(raw.get("nodeCreated", 0))
    except (ValueError, KeyError, TypeError):
        return "", None, False, 0
    try:
        window = float(raw["start"]), float(raw["end"])
        membership = _shared(str(raw["set"]), str(raw["queue"]), *window, raw.get("asked") is True)
        return uid, membership, False, node_created
    except (ValueError, KeyError, TypeError):
        return uid, None, raw.get("borrowed") is True, node_created


_shared = lru_cache(maxsize=1024)(Membership)
