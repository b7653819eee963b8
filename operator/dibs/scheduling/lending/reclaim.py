"""Getting lent room back. A victim leaves as an owner does: under a bridge, which then gives a hold.

The victims are whoever must still go for the owners that are assumed into the reservation. A victim's bridge
names those owners, so a restart comes to the same answer.

If the Eviction API refuses, dibs deletes the pod, which then lacks the condition DisruptionTarget. A Job with
no retry left is not spared. dibs shortens a borrower's grace period if the stated time was shortened, the
reservation is about to end, or the borrower was deleted with a longer one. A borrower in the way of another
window gets notice and is evicted in that window's lead time, which its label allows under evict: Later too.
"""

from dibs.model import Cache, Pod, ReservationInfo
from dibs.scheduling.actions import Action, Delete, EndLoan, ForgetPod, Reclaim
from dibs.scheduling.capacity import until
from dibs.scheduling.context import Context
from dibs.scheduling.fit import volumes
from dibs.scheduling.lending import terms, victims

FOR_AN_OWNER = "an owner needs the reserved room that it has borrowed"
TOO_SLOW = "its deletion would keep the reserved room that it has borrowed for too long"
NO_LONGER_LENT = "the reserved room that it has borrowed is no longer lent"


def withdraw(cache: Cache, info: ReservationInfo, ctx: Context) -> ForgetPod | None:
    """Send back the borrowers that are not bound yet, once an owner comes."""
    assumed = cache.assumed.by_holder[info.reservation.uid].values()
    borrower = next((pod for pod in assumed if pod.borrows), None)
    return ForgetPod(borrower) if borrower and cache.assumed.owners_in(info.reservation.uid) else None


def next_victims(cache: Cache, info: ReservationInfo, now: float) -> list[Pod]:
    if not info.borrowers:
        return []
    if not terms.in_force(cache, info.reservation, now):
        return [borrower for borrower in info.borrowers if not borrower.leaving]
    return victims.choose(cache, info, _ready_owners(cache, info))


def _ready_owners(cache: Cache, info: ReservationInfo) -> list[Pod]:
    """Nobody is evicted for an owner whose volumes may never come."""
    return [pod for pod in cache.assumed.owners_in(info.reservation.uid) if not volumes.unbound(cache, pod)]


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Reclaim | None:
    """Hurry borrowers that were deleted with too long a grace, and evict the victims that have bridges."""
    if not info.borrowers:
        return None
    reservation, covered, refused = info.reservation, info.covered, ctx.unevictable
    most = terms.longest_grace(cache, reservation)
    if slow := [p for p in info.borrowers if p.deleting and p.grace > most and p.uid not in refused]:
        return Reclaim(reservation, tuple((pod, most) for pod in slow), TOO_SLOW)
    due = [p for p in next_victims(cache, info, ctx.now) if p.uid in covered and p.uid not in refused]
    # An owner has to be bound before the reservation ends.
    end = until.held(cache, reservation)
    most = min(most, max(int(end - ctx.now - terms.MARGIN_SECONDS), 1))
    cause = FOR_AN_OWNER if terms.in_force(cache, reservation, ctx.now) else NO_LONGER_LENT
    return Reclaim(reservation, tuple((pod, min(pod.grace, most)) for pod in due), cause) if due else None


def give_up(info: ReservationInfo, avoid: bool = False) -> Action:
    """One step of leaving a node. Its borrowers run on there, as ordinary pods."""
    return EndLoan(info.borrowers[0]) if info.borrowers else Delete(info.holds[0], avoid=avoid)
