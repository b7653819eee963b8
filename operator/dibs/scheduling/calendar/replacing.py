"""The answer to an urgent Booking that does not fit, and that may take the room of another.

It takes that Booking's rank too, so it is as safe from older ones as that was. The other counts as new
from then on, or it would take the room of a third.

The urgent Booking gets the other's nodes and share of limits ahead of all that wait. The displaced one holds
nothing, but a recurring one keeps its other windows. If both are in one namespace, the displaced one has
NoRoom and waits in the order of its creation, with all its windows from that one on.
"""

from collections.abc import Sequence

from dibs.model import Booking, Cache, ReservationSet
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span, clipped
from dibs.scheduling.calendar import displacing, horizon, seniority
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.calendar.limits import No
from dibs.scheduling.conditions import Reason

URGENT = "Its room was given to an urgent request, by a user who may delete this Booking"


def decide(
    cache: Cache, urgent: Booking, wanted: ReservationSet, no: No, now: float, end: float | None
) -> Yes | No:
    """`no` is the answer that any other request would get."""
    place = urgent.place.unspent(urgent.uid in cache.sets.of_booking)
    if not (place and place.replaces and wanted.times and no.contested) or no.reason == Reason.RESTORING:
        return no
    spans = clipped(horizon.spans_of(wanted.times, now), now, end or LATEST)
    replaced = _replaced(cache, urgent, place.replaces)
    key = cache.sets.of_booking[replaced.uid].uid if replaced else ""
    if not (replaced and cache.calendar.stands(key) and displacing.overlaps(cache, key, spans)):
        return no._replace(message=f"{no.message}. Booking {place.replaces} has no room at that time")
    if displacing.has_owners(cache, key, spans, now):
        said = f"Owners run in booking {place.replaces}, and dibs stops none for this. {no.message}"
        return no._replace(reason=Reason.IN_USE, message=said)
    answer, is_needed = _ahead_of_the_lost(cache, key, wanted, spans, now, end)
    if isinstance(answer, No):
        return no._replace(message=f"Even with the room of booking {place.replaces}: {answer.message}")
    if not is_needed:
        return answer
    # A team that replaces its own Bookings, one after the other, must not line them up ahead of other teams.
    loss = displacing.loss(cache, key, spans[0][0], now, URGENT, now, replaced.namespace == urgent.namespace)
    since = now if seniority.has_just_come_back(replaced, now) else cache.calendar.entries[key].since
    return answer._replace(since=since, before=(loss, *answer.before), replaced=place.replaces)


def _replaced(cache: Cache, urgent: Booking, title: str) -> Booking | None:
    """The Booking of that name if it has a set. One that was made after the request is another."""
    namespace, _, name = title.partition("/")
    named = (booking for booking in cache.bookings.in_namespace[namespace].values() if booking.name == name)
    booking = next(named, None)
    return (
        booking
        if booking and booking.created <= urgent.created and booking.uid in cache.sets.of_booking
        else None
    )


def _ahead_of_the_lost(
    cache: Cache, key: str, wanted: ReservationSet, spans: Sequence[Span], now: float, end: float | None
) -> tuple[Yes | No, bool]:
    """The answer if no lost set had a claim to this set's room, and whether that room is needed for it."""
    entries = cache.calendar.entries
    nodes, since = set(entries[key].nodes), entries[key].since
    lost = [other for other in cache.calendar.lost if displacing.overlaps(cache, other, spans)]
    # A newer one that was displaced checks its limits before it comes back. The others keep their share.
    displaced = [other for other in lost if entries[other].since > since and cache.sets[other].stands_aside]
    with cache.calendar.trying() as put:
        for other in lost:
            if not nodes.isdisjoint(entries[other].nodes):
                put(other, entries[other]._replace(on_nodes={}, stretches=()))
        answer = displacing.without(cache, [*displaced, key], wanted, now, end)
        if lost and isinstance(answer, Yes):
            beside = displacing.without(cache, displaced, wanted, now, end)
            if isinstance(beside, Yes):
                return beside, False
    return answer, True
