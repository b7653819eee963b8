"""What a reservation's set means for it."""

from dibs.api import names, selectors
from dibs.api.reservation import Phase
from dibs.model import Cache, PendingPod, Pod, Reservation, steering
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit.reasons import UnfitReason


def outdated(cache: Cache, member: Reservation) -> bool:
    """Whether it is an idle member of a template that has been edited. It only keeps its room."""
    rsvset, slot = cache.sets.get(member.set), member.slot
    if rsvset is None or slot is None or rsvset.spec_error:
        return False
    edited = any(task.name == slot.task and task.member.digest != member.digest for task in rsvset.tasks)
    return edited and not cache.info(member.uid).all_owners


def current(cache: Cache, member: Reservation) -> bool:
    rsvset = cache.sets.get(member.set)
    return rsvset is not None and rsvset.live and not outdated(cache, member)


def closed_to_owners(cache: Cache, member: Reservation) -> UnfitReason | None:
    if not member.set:
        return None
    if outdated(cache, member):
        return UnfitReason("being replaced", transient=True)
    rsvset = cache.sets.get(member.set)
    if (
        rsvset
        and rsvset.live
        and rsvset.assembled
        and not rsvset.stands_aside
        and member.slot
        and member.slot.window_start == rsvset.window_start
    ):
        return None
    assembling = rsvset is not None and rsvset.reason == Reason.ASSEMBLING
    return UnfitReason("in a set that is not assembled", transient=assembling)


def in_too_big_gang(cache: Cache, member: Reservation) -> bool:
    return bool(member.slot and (rsvset := cache.sets.get(member.set)) and rsvset.status.too_big)


def may_preempt(cache: Cache, member: Reservation) -> bool:
    """A set lets its members preempt only if that would get it assembled."""
    rsvset = cache.sets.get(member.set)
    return rsvset is None or (bool(rsvset.status.may_preempt) and preempts_by_priority(cache, member))


def is_preemptible(cache: Cache, reservation: Reservation) -> bool:
    """Whether the reservation's holds stay at its own priority, so that more important pods preempt them."""
    return reservation.yields or in_too_big_gang(cache, reservation)


def needed_by_set(cache: Cache, ended: Reservation) -> bool:
    """Whether its set would make this member again if it were deleted, or lose track of a running owner."""
    rsvset, slot = cache.sets.get(ended.set), ended.slot
    if ended.set in cache.calendar.entries and cache.info(ended.uid).owners:
        return True
    if not (rsvset and slot and rsvset.live) or rsvset.replenish or slot.window_start != rsvset.window_start:
        return False
    wanted = any(task.name == slot.task for task in rsvset.tasks)
    return wanted and (ended.phase == Phase.FAILED or slot.index not in rsvset.used_indexes(slot.task))


def next_window(cache: Cache, pod: Pod) -> str:
    """Between its windows a set has no members, so only the set itself shows that the pod is an owner."""
    owned = (cache.sets[uid] for uid in cache.sets.scheduled.reservations_of(pod))
    starts = [
        (window.as_json()["start"], each.title) for each in owned if (window := each.status.next_window)
    ]
    return "{1} opens its next window at {0}".format(*min(starts)) if starts else ""


def _without_members(cache: Cache, pod: Pod) -> str:
    """For an owner of no reservation: its set whose window is open, and that has yet to make members."""
    owned = (cache.sets[uid] for uid in cache.sets.scheduled.reservations_of(pod))
    waiting = [
        (each.title, each.reason) for each in owned if each.reason in (Reason.OVER_LIMIT, Reason.ASSEMBLING)
    ]
    return "{} is not assembled ({})".format(*min(waiting)) if waiting else ""


def domain(cache: Cache, member: Reservation) -> dict[str, str]:
    """The node labels that the set has chosen for the whole gang, and for the member's task."""
    if not (member.slot and (rsvset := cache.sets.get(member.set))):
        return {}
    return (rsvset.status.topology_domain or {}) | (rsvset.status.task_domains or {}).get(
        member.slot.task, {}
    )


def steer(cache: Cache, member: Reservation, pod: PendingPod) -> PendingPod:
    if labels := domain(cache, member):
        pod = steering.narrowed(pod, [selectors.render(selectors.equal_to(labels))])
    if member.packs and member.slot:
        members = {"matchLabels": {names.SET: member.labels.get(names.SET, "")}}
        pod = steering.preferring_pods(pod, {"labelSelector": members, "topologyKey": names.HOSTNAME})
    node = own_node(cache, member)
    return steering.preferring(pod, steering.by_name("In", node)) if node else pod


def siblings_being_packed(cache: Cache, member: Reservation) -> bool:
    """Whether kube-scheduler has yet to answer for others of a set that is to fill few nodes."""
    if not (member.packs and (rsvset := cache.sets.get(member.set))):
        return False
    members = cache.reservations.members[rsvset.uid].values()
    new = (cache.info(each.uid) for each in members if each.live and each.reason in ("", Reason.PLACING))
    return len(members) < rsvset.replicas or any(not info.node and info.unschedulable is None for info in new)


def confirmed_nodes(cache: Cache, member: Reservation) -> dict[str, int]:
    """By node: for how many members of its task the calendar has room there."""
    rsvset = cache.sets.get(member.set) if member.slot else None
    return rsvset.confirmed_nodes.get(member.slot.task, {}) if rsvset and member.slot else {}


def own_node(cache: Cache, member: Reservation) -> str:
    """Each index has its own place among the confirmed nodes, so that members do not race for one."""
    index = member.slot.index if member.slot else 0
    for node, count in confirmed_nodes(cache, member).items():
        if (index := index - count) < 0:
            return node
    return ""


def preempts_by_priority(cache: Cache, member: Reservation) -> bool:
    """A Booking or a confirmed set evicts only on its confirmed nodes, and as late as it can."""
    rsvset = cache.sets.get(member.set)
    return rsvset is None or not (rsvset.booking or rsvset.confirmation)


def _refused_booking(cache: Cache, pod: Pod) -> str:
    own = sorted(cache.bookings[uid].name for uid in cache.bookings.refused.reservations_of(pod))
    return f"booking {own[0]} is not confirmed" if own else ""


def pending_set_message(cache: Cache, pod: Pod) -> str:
    """Names the set or booking that a pod waits for while it owns no reservation."""
    return _without_members(cache, pod) or next_window(cache, pod) or _refused_booking(cache, pod)


def missed_booking(cache: Cache, pod: Pod) -> str:
    """Says why the booking that a pod's label names has nothing for the pod."""
    if (booking := cache.bookings.named(pod.namespace, pod.booking)) is None:
        return f"booking {pod.booking} does not exist in namespace {pod.namespace}"
    if not booking.live:
        return f"booking {pod.booking} is {'being deleted' if booking.deleting else booking.phase}"
    if booking.rules and not any(rule.matches(pod) for rule in booking.rules):
        return f"booking {pod.booking} does not have this pod among its owners"
    return f"booking {pod.booking} holds no room for this pod now"
