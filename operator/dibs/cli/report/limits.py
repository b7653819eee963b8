"""A team's limits in words, for the report and for the page."""

from typing import NamedTuple

from dibs.api import Json
from dibs.api.standing import Limits
from dibs.cli import times
from dibs.cli.top.view import rounded

EVICTS = {"Never": "no pods", "Later": "pods that came after the request", "Any": "any pod, after notice"}


class Line(NamedTuple):
    name: str
    limit: str
    used: str = ""  # only an amount has this


def lines(stated: Json) -> list[Line]:
    limits = Limits.model_validate(stated)
    amounts = [
        Line(
            amount.resource + ("" if amount.queue == limits.queue else f", shared in queue {amount.queue}"),
            rounded(amount.resource, amount.limit),
            rounded(amount.resource, amount.admitted),
        )
        for amount in limits.amounts or ()
    ]
    rules = {
        "Cannot book": limits.message,
        "Longest booking": _length(limits.max_duration_seconds),
        "Furthest ahead": _length(limits.max_advance_seconds),
        "Highest priority": limits.max_priority,
        "At a booking's end": limits.at_end and "its pods are evicted",
        "A booking may evict": limits.evict and EVICTS[limits.evict],
        "Lent room is back within": _length(limits.reclaim_within_seconds),
    }
    return [*amounts, *(Line(name, str(value)) for name, value in rules.items() if value is not None)]


def _length(seconds: int | None) -> str | None:
    if seconds is None:
        return None
    days, rest = divmod(seconds, 24 * 3600)
    return f"{days}d" if days and not rest else times.duration(seconds)
