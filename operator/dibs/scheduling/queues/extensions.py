"""Cuts an extension short where it would take a part of a queue's limit that is booked.

An object's status shows the end that it was granted, so a later end in its spec is an extension. So is
the fresh ttl of one that is restored from a backup.

`status.expiresAt`, or the end of a set's `currentWindow`, shows the granted end, at which the object expires
or gives up its window. If the booking goes first, the whole extension holds, and until then it keeps later
requests off the time that it asks for.
"""

from dibs.model import Cache, Reservation, ReservationSet, amounts
from dibs.model.bookings.places import RESTORE_SECONDS
from dibs.model.custom_resource import LATEST, instant, seconds
from dibs.scheduling.capacity import guard, until
from dibs.scheduling.conditions import Cut

# It ends so long before the limit is booked, to have given that up by then.
MARGIN_SECONDS = 2


def of_reservation(cache: Cache, reservation: Reservation, now: float) -> Cut | None:
    granted = seconds(reservation.status.expires_at) or LATEST
    return _cut(cache, reservation, granted, reservation.deadline or LATEST, now)


def of_set(cache: Cache, rsvset: ReservationSet, now: float) -> Cut | None:
    """The calendar decides on the edits of what it has confirmed."""
    if rsvset.uid in cache.calendar.entries or rsvset.spec_error:
        return None
    window = rsvset.status.current_window
    granted = min(
        seconds(rsvset.status.expires_at) or LATEST, seconds(window.end if window else None) or LATEST
    )
    return _cut(cache, rsvset, granted, until.of_set(rsvset, now), now)


def _cut(
    cache: Cache, holder: Reservation | ReservationSet, granted: float, asked: float, now: float
) -> Cut | None:
    uid, admissions, restored_at = holder.uid, cache.admissions.granted, cache.calendar.restored_at
    is_member = isinstance(holder, Reservation) and holder.set
    if (
        restored_at - RESTORE_SECONDS < holder.created
        and now < restored_at + RESTORE_SECONDS
        and not is_member
    ):
        granted = min(granted, int(now))
    if int(asked) <= granted or not ((own := admissions.get(uid)) and own.amount):
        return None
    of_owners = cache.admissions.of_owners(uid)
    wants = amounts.total(admission.amount for admission in (own, *of_owners.values()))
    others = {key: admission for key, admission in admissions.items() if key not in of_owners}
    if (clash := guard.clash_with_booked_limit(cache, uid, own.queue, wants, asked, others, now)) is None:
        return None
    end = max(granted, int(clash.time) - MARGIN_SECONDS)
    return Cut(end, f"Its extension holds only until {instant(end)}. {clash.message}")
