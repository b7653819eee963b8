"""What a reservation, a borrower or a pod whose protection has lapsed counts for now, and against whom.

The queue is the label dibs.dev/queue, or "". The namespace is the Booking's, or else the template's, which is
`default` if it names none. A handover does not change what is reserved, and gathering and a shortfall do not
count. An overstayer counts as used and as outside.

A new leader counts an owner whose member is deleted up to the largest task of its set, or with all its
requests, in its own namespace, if the set is gone too. For an owner whose member has ended, it counts all
that member's DRA devices as used.
"""

from typing import NamedTuple

from dibs.api import Role, names
from dibs.model import Amounts, Cache, Pod, Reservation, ReservationSet, amounts, pods
from dibs.model.accounting.records import Account
from dibs.model.devices.requests import OF_CLASS
from dibs.model.protection import Lapse
from dibs.scheduling.capacity import left_behind
from dibs.scheduling.protection import lapses


class Share(NamedTuple):
    account: Account
    amount: Amounts  # the most that can be reserved
    reserved: Amounts = {}  # noqa: RUF012
    used: Amounts = {}  # noqa: RUF012
    outside: Amounts = {}  # noqa: RUF012
    lent: Amounts = {}  # noqa: RUF012
    borrowed: Amounts = {}  # noqa: RUF012
    model: str = ""  # the GPU model of the node that it is on


def account_of(reservation: Reservation) -> Account:
    namespace = reservation.labels.get(names.BOOKING_NAMESPACE) or reservation.template.namespace
    return Account(reservation.queue, namespace)


def account_of_set(rsvset: ReservationSet) -> Account:
    """That of its first task."""
    return account_of(rsvset.tasks[0].member)._replace(queue=rsvset.queue)


def of(cache: Cache, uid: str, last: Share | None) -> Share | None:
    """For a reservation or a pod. None if it counts for nothing. `last` is what this returned before."""
    if (share := _without_model(cache, uid, last)) is None:
        return None
    present = [cache.pods[uid]] if uid in cache.pods else cache.pods.of_holder[uid].values()
    nodes = filter(None, (cache.nodes.get(pod.node) for pod in present if not pod.finished))
    # Pods outlast a deleted node for a moment.
    return share._replace(model=next((node.gpu_model for node in nodes), last.model if last else ""))


def _without_model(cache: Cache, uid: str, last: Share | None) -> Share | None:
    if (pod := cache.pods.get(uid)) and pod.borrows:
        return _of_borrower(cache, pod)
    if pod and pod.lapse and pod.lapse != Lapse.NO_LOAN and not pod.finished:
        account = Account(lapses.queue_of(cache, pod), pod.namespace)
        return Share(account, {}, outside=cache.devices.with_claims([pod]))
    present = [pod for pod in cache.pods.of_holder[uid].values() if pod.node and not pod.finished]
    if not present:
        return None
    reservation = cache.reservations.get(uid)
    if reservation and reservation.live:
        share = _while_live(cache, reservation, last)
    else:
        share = _after_its_end(cache, reservation, present, last)
    return share if share.reserved else None


def _of_borrower(cache: Cache, pod: Pod) -> Share | None:
    lender = cache.reservations.get(pod.holder)
    if not (lender and lender.live):
        return None
    info = cache.info(lender.uid)
    # That record has the devices of the pod's claims among its requests.
    borrowed = amounts.min_each(
        amounts.of(each for each in info.borrowers if each.uid == pod.uid), info.amount
    )
    account = Account(lapses.queue_of_namespace(cache, pod.namespace), pod.namespace)
    return Share(account, {}, borrowed=borrowed) if borrowed else None


def _while_live(cache: Cache, reservation: Reservation, last: Share | None) -> Share:
    info = cache.info(reservation.uid)
    used = amounts.total([info.allocated, amounts.of(left_behind.counted(cache, info))])
    share = _filled(Share(account_of(reservation), info.amount), amounts.total([info.kept, info.lent]), used)
    share = share._replace(lent=amounts.min_each(info.lent, amounts.subtract(share.reserved, share.used)))
    bridges = [each for each in info.bridges if not (each.done_at or each.closes_node)]
    if not (last and bridges):
        return share
    # A bridge keeps what was reserved while that changes hands, and never adds to it.
    bridged = amounts.min_each(last.reserved, amounts.total([share.reserved, amounts.of(bridges)]))
    return share._replace(reserved=amounts.max_each(share.reserved, bridged))


def _after_its_end(
    cache: Cache, reservation: Reservation | None, present: list[Pod], last: Share | None
) -> Share:
    """Holds count until they are deleted, and the owners of a scheduled set for as long as they run."""
    owners = [pod for pod in present if pod.membership and pod.membership.end]
    if reservation:
        share = Share(account_of(reservation), cache.with_share(reservation))
    else:
        share = last or _from_membership(cache, owners)
    # A pod's requests do not show the devices of its claims, and the held claim that did is gone.
    before = last.used if last else share.amount
    devices = {name: value for name, value in before.items() if name.endswith(OF_CLASS)}
    allocated = {**amounts.of(owners), **devices} if owners else {}
    holds = (pod for pod in pods.placeholders(present) if pod.role is Role.HOLD)
    return _filled(share, amounts.of(holds), allocated)


def _from_membership(cache: Cache, owners: list[Pod]) -> Share:
    """For a member that was deleted before this leader began."""
    if not (owners and (joined := owners[0].membership)):
        return Share(Account("", ""), {})
    if (rsvset := cache.sets.get(joined.set)) is None:
        return Share(Account(joined.queue, owners[0].namespace), amounts.of(owners))
    largest: Amounts = {}
    for task in rsvset.tasks:
        largest = amounts.max_each(largest, cache.with_share(task.member))
    return Share(account_of_set(rsvset)._replace(queue=joined.queue), largest)


def _filled(share: Share, kept: Amounts, allocated: Amounts) -> Share:
    amount = amounts.resources(share.amount)
    reserved = amounts.min_each(amounts.total([kept, allocated]), amount)
    return Share(share.account, amount, reserved, amounts.min_each(allocated, amount))
