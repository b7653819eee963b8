"""The condition Confirmed, of a booking or of a scheduled set."""

from dibs.api.booking import Confirmation, Waiting
from dibs.model import Booking, Cache, ReservationSet
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Refusal
from dibs.model.custom_resource import instant
from dibs.scheduling.calendar import calendar_plan, edits
from dibs.scheduling.capacity import until
from dibs.scheduling.conditions import Answer, Reason
from dibs.scheduling.drain import blockers

FIRST_FITS = "It first fits"
HAS_PLACE = "It has its place in the calendar"
LATER_LOST = "A later window no longer fits"
EVICTS = "Owners are evicted at the end"
REPLACED = "It was given the room of booking"
OVER = "It was confirmed and has ended, so nothing is booked any more"
EDIT_WAITS = "The last edit is not confirmed, and what was confirmed stands"
NEVER_FIRM = "It has ended while it was tentative, so nothing is booked any more"


def of_set(cache: Cache, rsvset: ReservationSet) -> Answer | None:
    """None until the calendar has looked at it as it is now."""
    standing = _standing(cache, rsvset)
    if rsvset.edit is None or not rsvset.live:
        return standing
    return _with_refusal(standing, cache.calendar.refusals.get(rsvset.uid), edits.revision(rsvset.edit))


def _standing(cache: Cache, rsvset: ReservationSet) -> Answer | None:
    stored = rsvset.confirmation
    if not (stored and stored.digest == rsvset.calendar_digest):
        return _no(cache.calendar.refusals.get(rsvset.uid), rsvset.calendar_digest)
    answer = _of_confirmation(cache, rsvset, stored)
    if stored.replaced and rsvset.live and answer.confirmed:
        answer = answer._replace(message=f"{answer.message}. {REPLACED} {stored.replaced}")
    return answer._replace(message=f"{stored.displaced}. {answer.message}") if stored.displaced else answer


def _of_confirmation(cache: Cache, rsvset: ReservationSet, stored: Confirmation) -> Answer:
    if stored.lapsed:
        return Answer(False, stored.lapsed, f"None of its coming windows is booked yet. {stored.lost}")
    if stored.lost:
        said = f"It was confirmed, but no longer fits. {_what_it_keeps(rsvset)}{stored.lost}"
        return Answer(False, Reason.CAPACITY_LOST, said)
    if waiting := rsvset.waiting:
        return _tentative(rsvset, stored, waiting)
    if rsvset.ended and rsvset.uid not in cache.calendar.entries:
        return Answer(True, Reason.AUTOSCALED if stored.nodes is None else Reason.CONFIRMED, OVER)
    what = "its windows" if rsvset.times and rsvset.times.recurs else "its window"
    if stored.checked:
        what += f" until {instant(stored.checked)}"
    if stored.clash:
        lost = rsvset.times.window(stored.checked or 0) if rsvset.times else None
        which = f"The window from {instant(lost.start)}" if lost else "A later window"
        said = f"{which} no longer fits. Room is booked for {what}. {stored.clash}"
        return Answer(True, Reason.WINDOW_LOST, said)
    if stored.until:
        what += ", and later ones are asked for as maxAdvance allows"
    if stored.lead is not None:
        what += ". Its lead time is shortened, as it follows another window of its namespace"
    evicts = f". {EVICTS}" if until.evicts(cache, rsvset.uid, rsvset.queue) else ""
    if stored.nodes is None:
        said = (
            f"The limits of queue {rsvset.queue} allow {what}. An autoscaler backs it, so no node was checked"
        )
        if any(task.member.template.pending.resource_claims for task in rsvset.tasks):
            said += ". Karpenter adds no node for resourceClaims unless its ignoreDRARequests is off"
        return Answer(True, Reason.AUTOSCALED, said + evicts)
    return Answer(True, Reason.CONFIRMED, f"Room is booked for {what}{evicts}")


def _what_it_keeps(rsvset: ReservationSet) -> str:
    if not (rsvset.live and rsvset.keeps_rest):
        return ""
    once = f" once {rsvset.min_available} members are held" if rsvset.min_available > 1 else ""
    return f"It keeps whatever is left of its room, and its pods can use that{once}. "


def _tentative(rsvset: ReservationSet, stored: Confirmation, waiting: Waiting) -> Answer:
    if rsvset.ended:
        return Answer(True, Reason.TENTATIVE, NEVER_FIRM, tentative=True)
    said = f"{HAS_PLACE}, but {waits_for(rsvset, waiting)}"
    if waiting.first_firm:
        said += f". It would be firm from {instant(waiting.first_firm)}"
    if stored.clash:
        said += f". {LATER_LOST}. {stored.clash}"
    return Answer(True, Reason.TENTATIVE, said, waiting.first_firm or 0, tentative=True)


def waits_for(rsvset: ReservationSet, waiting: Waiting) -> str:
    """The message of a Booking names only the pods of its namespace."""
    if not waiting.count:
        return "dibs may evict nobody for it, so it is firm only once its room is held"
    pods = blockers.listed(waiting.pods, waiting.count, calendar.namespace_of(rsvset))
    if waiting.queue:
        return f"waits for pods that are past their reservation and count in queue {waiting.queue}: {pods}"
    end = f". They end by {instant(waiting.until)}" if waiting.until else ""
    return f"waits for pods that dibs may not evict, or not in time: {pods}{end}"


def of_booking(cache: Cache, booking: Booking) -> Answer | None:
    rsvset = cache.sets.of_booking.get(booking.uid)
    standing = of_set(cache, rsvset) if rsvset else None
    if not calendar_plan.asks_for_more(cache, booking):
        return standing
    return _with_refusal(standing, cache.calendar.refusals.get(booking.uid), booking.revision)


def _with_refusal(standing: Answer | None, refusal: Refusal | None, asked: str) -> Answer | None:
    no = _no(refusal, asked, "As a new window, it would first fit" if standing else FIRST_FITS)
    if no is None or standing is None:
        return no
    if standing.confirmed:
        said = f"{EDIT_WAITS}. {no.message}"
        return Answer(True, Reason.EDIT_REFUSED, said, no.first_free, standing.tentative)
    return standing._replace(message=f"{standing.message}. Nor is its last edit confirmed. {no.message}")


def _no(refusal: Refusal | None, asked: str, fits: str = FIRST_FITS) -> Answer | None:
    if refusal is None or refusal.asked != asked:
        return None
    later = f". {fits} from {instant(refusal.first_free)}" if refusal.first_free else ""
    return Answer(False, refusal.reason, refusal.message + later, refusal.first_free)
