"""Confirms a request on room that others give up, and says what is stored on those."""

from bisect import bisect_left
from collections.abc import Collection, Sequence

from dibs.model import Cache, ReservationSet
from dibs.model.schedules import Span, clipped
from dibs.scheduling.calendar import confirm, horizon, limits
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.calendar.limits import No
from dibs.scheduling.capacity import until
from dibs.scheduling.conditions import Reason

WAITS = "It waits for other room"


def overlaps(cache: Cache, key: str, spans: Sequence[Span]) -> bool:
    theirs = cache.calendar.entries[key].times.spans(spans[0][0], spans[-1][1])
    return any(clipped(spans, *span) for span in theirs)


def has_owners(cache: Cache, key: str, spans: Sequence[Span], now: float) -> bool:
    """Whether the set has owners, bound or about to be, that may stay into these spans."""
    members = cache.reservations.members[key]
    if any(cache.assumed.by_holder[uid] for uid in members):
        return spans[0][0] < until.of_set(cache.sets[key], now)
    return any(spans[0][0] < until.of_owner(cache, pod) for pod in until.in_window(cache, key, now))


def without(
    cache: Cache,
    keys: Collection[str],
    wanted: ReservationSet,
    now: float,
    end: float | None,
    claimed: float = 0,
) -> Yes | No:
    """The answer if these sets had neither entries nor holds."""
    with cache.calendar.overlooking(keys):
        return confirm.decide(cache, wanted, now, end, claimed)


def fewest(
    cache: Cache, candidates: list[str], wanted: ReservationSet, now: float, end: float | None, claimed: float
) -> tuple[list[str], Yes] | None:
    """The candidates that must give way, preferably the first ones, and the yes. None if all are too few."""
    needed: list[str] = []

    def fits(count: int) -> bool:
        return isinstance(without(cache, [*needed, *candidates[:count]], wanted, now, end, claimed), Yes)

    if not (candidates and fits(len(candidates))):
        return None
    while count := bisect_left(range(len(candidates)), True, key=fits):
        needed.append(candidates[count - 1])
        candidates = candidates[: count - 1]
    answer = without(cache, needed, wanted, now, end, claimed)
    return (needed, answer) if isinstance(answer, Yes) else None


def loss(cache: Cache, key: str, start: float, now: float, why: str, since: float, lapses: bool) -> Confirm:
    """The set gives up its windows from `start` on, and has the rank `since`.

    It keeps its claim to them against later requests. If it `lapses`, it asks for them anew instead.
    """
    rsvset, entry = cache.sets[key], cache.calendar.entries[key]
    assert rsvset.confirmation
    kept = max((end for _, end in horizon.spans_of(entry.times, now) if end <= start), default=0)
    # With its limits stored, it is confirmed again only within them.
    update: dict[str, object] = {"displaced": why, "since": since, "limits": limits.stated(cache, rsvset)}
    if kept:
        update |= {"checked": kept} | ({"until": kept} if lapses else {"clash": WAITS})
    else:
        update |= {"lost": WAITS} | ({"until": now, "lapsed": Reason.NO_ROOM} if lapses else {})
    return Confirm(rsvset, rsvset.confirmation.model_copy(update=update))
