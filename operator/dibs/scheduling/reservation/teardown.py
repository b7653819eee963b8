"""Giving everything back once a holder has ended or gone. Owners keep running."""

from dibs.api import Role
from dibs.model import Cache, pods
from dibs.scheduling import actions, conditions, membership
from dibs.scheduling.actions import (
    Action,
    Delete,
    ForgetPod,
    RequeueAt,
    UpdateStatus,
)
from dibs.scheduling.context import Context
from dibs.scheduling.protection import lapses
from dibs.scheduling.reservation import handover, requeue


def give_back(cache: Cache, holder: str, ctx: Context) -> Action | None:
    proposed = (uid for uid, where in cache.assumed.proposed.items() if where == holder)
    for pod in (
        *cache.assumed.by_holder[holder].values(),
        *filter(None, map(cache.pods.waiting.get, proposed)),
    ):
        return ForgetPod(pod)
    own = pods.placeholders(cache.pods.of_holder[holder].values())
    for hold in own:
        if hold.role is not Role.BRIDGE:
            return Delete(hold)
    return ctx.first(handover.release_bridge(bridge, ctx) for bridge in own)


def retain(cache: Cache, uid: str, ctx: Context) -> Action:
    """Keep a reservation that has ended for the retention time, and then delete it."""
    until, reservation = requeue.bridge_due(cache, uid, ctx), cache.reservations.get(uid)
    if reservation is None or reservation.deleting:
        return RequeueAt(until)
    if ctx.now < (due := reservation.ended_at + ctx.retention):
        status = conditions.acknowledged(reservation)
        return UpdateStatus(reservation, status) if status else RequeueAt(min(until, due))
    if membership.needed_by_set(cache, reservation) or lapses.has_protected_owners(cache, reservation.uid):
        return RequeueAt(until, actions.Recheck(uid, requeue.SECONDS))
    return actions.DeleteReservation(reservation)
