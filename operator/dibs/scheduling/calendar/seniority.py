"""The answer to a request that was restored from a backup, with the place in line that it had.

Objects come back in any order. So one that was confirmed takes its room from whatever was confirmed after it.

It is checked against today's nodes and queue rules, and takes no room in which owners run. If it does not
fit, it waits ahead of those later ones. A window that has begun and is back first can hold the node of an
older booking, and then has CapacityLost for a moment, until it has other nodes.

A Booking whose last edit was refused comes back as it was confirmed, and the edit waits again. A set in that
state waits with its edited spec. A restored Booking that is edited before it is confirmed again loses its
claim to its old room, and one that an edit enlarges in its first hour counts as newly confirmed.
"""

from collections.abc import Collection, Iterator

from dibs.api.place_in_line import PlaceInLine
from dibs.model import Booking, Cache, ReservationSet
from dibs.model.bookings.places import RESTORE_SECONDS
from dibs.model.custom_resource import LATEST, instant, seconds
from dibs.model.schedules import clipped
from dibs.scheduling.calendar import confirm, displacing, horizon
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.calendar.limits import Limits, No
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.conditions import Reason

Request = Booking | ReservationSet

# For so long, a restored request gets nothing that it did not have. That only spares it a yes and then a no.
SETTLE_SECONDS = 30
OLDER = "Its room went back to an older booking, which was restored from a backup"


def claim(cache: Cache, request: Request, now: float) -> PlaceInLine | None:
    """The place of a restored request that was confirmed, until it is confirmed again."""
    rsvset = request if isinstance(request, ReservationSet) else cache.sets.of_booking.get(request.uid)
    place = request.place.unspent(bool(rsvset and rsvset.confirmation))
    return place if place and place.digest and now < (seconds(place.confirmed_until) or LATEST) else None


def has_just_come_back(request: Request, now: float) -> bool:
    return now < request.place.restored_at + RESTORE_SECONDS


def decide(cache: Cache, request: Request, wanted: ReservationSet, now: float, end: float | None) -> Yes | No:
    """`wanted` is the set that the request asks for."""
    place = claim(cache, request, now)
    digest = request.digest if isinstance(request, Booking) else request.calendar_digest
    if place and place.digest == digest:
        ends = filter(None, (end, seconds(place.confirmed_until)))
        since, end = seconds(place.confirmed_at), min(ends, default=None)
        lowered = _lowered_limits(cache, wanted, now, end)
        answer = _as_before(cache, wanted, since, now, end, LATEST if lowered else 0)
        if isinstance(answer, No) or not lowered:
            return answer
        changed = {step.rsvset.uid for step in answer.before}
        exempt = (step for step in _exemptions(cache, lowered, now) if step.rsvset.uid not in changed)
        return answer._replace(lowered=lowered, before=(*exempt, *answer.before))
    answer, queue = confirm.decide(cache, wanted, now, end), cache.queues.get(wanted.queue)
    settled_at = max(request.place.restored_at, queue.created if queue else 0) + SETTLE_SECONDS
    if isinstance(answer, Yes) and has_just_come_back(request, now) and now < settled_at:
        said = (
            f"It was restored from a backup, and waits until {instant(settled_at)} for older ones to return"
        )
        return No(Reason.RESTORING, said, retry_at=settled_at, contested=True)
    return answer


def _lowered_limits(cache: Cache, wanted: ReservationSet, now: float, end: float | None) -> set[str]:
    """The limits that are below what the backup had confirmed. A lower limit takes nothing away."""
    if confirm.unusable(cache, wanted):
        return set()
    times = wanted.with_lead(0).times  # Its lead time may have been shortened.
    if not (spans := clipped(horizon.spans_of(times, now), now, end or LATEST) if times else []):
        return set()

    def passed() -> set[str]:
        bounds = Limits(
            cache, wanted, confirm.total(cache, wanted), Room(cache, wanted.uid), booked_only=True
        )
        return {excess.queue.name for excess in bounds.telling_excesses(spans)}

    if not passed():
        return set()
    with cache.calendar.overlooking(cache.calendar.entries.keys() - set(_confirmed_again(cache, now))):
        return passed()


def _exemptions(cache: Cache, lowered: Collection[str], now: float) -> Iterator[Confirm]:
    """A recurring set that came back earlier has stored these limits, and would be lost for them."""
    for rsvset in map(cache.sets.__getitem__, _confirmed_again(cache, now)):
        if (stored := rsvset.confirmation) and stored.limits and not stored.limits.keys().isdisjoint(lowered):
            kept = {name: limit for name, limit in stored.limits.items() if name not in lowered}
            yield Confirm(rsvset, stored.model_copy(update={"limits": kept}))


def _confirmed_again(cache: Cache, now: float) -> Iterator[str]:
    """The sets that have just come back with the place that they had in the backup."""
    for key, entry in cache.calendar.entries.items():
        request = cache.bookings.get(cache.sets[key].booking) or cache.sets[key]
        granted = request.place.granted
        if granted and has_just_come_back(request, now) and seconds(granted.confirmed_at) == entry.since:
            yield key


def _as_before(
    cache: Cache, wanted: ReservationSet, since: float, now: float, end: float | None, claimed: float
) -> Yes | No:
    answer = confirm.decide(cache, wanted, now, end, claimed)
    if isinstance(answer, Yes):
        return answer._replace(since=since, until=end)
    spans = clipped(horizon.spans_of(wanted.times, now), now, end or LATEST) if wanted.times else []
    if not (answer.contested and spans):
        return answer
    entries = cache.calendar.entries
    newer = [
        key
        for key, entry in entries.items()
        if entry.since > since
        and displacing.overlaps(cache, key, spans)
        and not displacing.has_owners(cache, key, spans, now)
    ]
    newer.sort(key=lambda key: entries[key].since, reverse=True)
    candidates = [*idle_and_new(cache, now), *newer]
    if (room_made := displacing.fewest(cache, candidates, wanted, now, end, claimed)) is None:
        return answer
    keys, yes = room_made
    losses = (
        displacing.loss(cache, key, spans[0][0], now, OLDER, entries[key].since, _had_waited(cache, key, now))
        for key in keys
        if key in entries
    )
    return yes._replace(since=since, until=end, before=(*losses, *yes.before))


def idle_and_new(cache: Cache, now: float) -> list[str]:
    """The plain reservations and sets that may be back with a fresh ttl. They give way by themselves."""
    live = [reservation for reservation in cache.reservations.values() if reservation.live]
    holders = (cache.sets.get(reservation.set) or reservation for reservation in live)
    in_use = {
        reservation.set or reservation.uid for reservation in live if cache.info(reservation.uid).owners
    }
    new = {holder.uid for holder in holders if holder.created > now - RESTORE_SECONDS}
    return sorted(uid for uid in new - in_use if uid not in cache.calendar.entries)


def _had_waited(cache: Cache, key: str, now: float) -> bool:
    """Whether the set is confirmed only because it came back before the one for whose room it waited."""
    request = cache.bookings.get(cache.sets[key].booking) or cache.sets[key]
    granted = request.place.granted
    return has_just_come_back(request, now) and granted is not None and granted.confirmed_at is None
