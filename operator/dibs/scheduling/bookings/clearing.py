"""In its lead time, a member of a confirmed set closes a node, and takes the room once pods have left.

Several members may close one node, and they evict as late as grace periods allow.

On a shared node, the window that starts first is served first. No pod is evicted before the lead time. If an
eviction is refused, as by a webhook, another pod gets notice. If no other would do, the window is tentative,
and dibs tries again every 30 s.
"""

from collections.abc import Iterator, Sequence

from dibs.model import (
    Amounts,
    Cache,
    Node,
    Placeholder,
    Pod,
    Reservation,
    ReservationInfo,
    ReservationSet,
    amounts,
)
from dibs.model.custom_resource import LATEST, instant
from dibs.model.devices import stock
from dibs.scheduling import membership
from dibs.scheduling.actions import Action, Evict, RequeueAt
from dibs.scheduling.capacity import guard, room, tenants
from dibs.scheduling.context import Context
from dibs.scheduling.devices import windows
from dibs.scheduling.drain import closing, eviction, obtainable
from dibs.scheduling.fit import daemon_sets, resources
from dibs.scheduling.lending import reclaim
from dibs.scheduling.reservation import asks, downtime, moving
from dibs.scheduling.sets.member_summary import MemberSummary


def closes(cache: Cache, info: ReservationInfo) -> bool:
    return bool(membership.confirmed_nodes(cache, info.reservation))


def begin(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    member = info.reservation
    if info.bridges or not closes(cache, info):
        return None
    if info.node and info.holds_and_borrowers and any(ask.unschedulable for ask in info.moving):
        # The calendar has moved it off a node that is of no use. Only without its hold can it close another.
        moved = info.node.name not in membership.confirmed_nodes(cache, member)
        return reclaim.give_up(info) if moved and moving.unusable(cache, info, info.node) else None
    if info.node or not _finds_no_room(cache, info):
        return None
    return closing.close(member, chosen, info.amount) if (chosen := choose_node(cache, info, ctx)) else None


def choose_node(cache: Cache, info: ReservationInfo, ctx: Context) -> str:
    """The node for the member to close, if any will do."""
    return next(_options(cache, info, ctx.now), "")


def _finds_no_room(cache: Cache, info: ReservationInfo) -> bool:
    """A full node is closed without kube-scheduler's answer. The ask stays, in case another has room.

    But after an outage that answer has to show that kube-scheduler follows the pods again. If the room
    changed hands before that, it would see the earlier pods go before it sees the later ones come.
    """
    own = cache.nodes.get(membership.own_node(cache, info.reservation))
    is_full = own and resources.shortage(own, resources.occupants(cache, own), info.amount)
    return info.unschedulable is not None or bool(info.asks and is_full and not cache.pods.relisted_at)


def can_close(cache: Cache, info: ReservationInfo, now: float) -> bool:
    return closes(cache, info) and any(_options(cache, info, now))


def _options(cache: Cache, info: ReservationInfo, now: float) -> Iterator[str]:
    """Its own node, and the others that its task is confirmed on. Only the calendar chooses any other."""
    member, node_filter = info.reservation, asks.NodeFilter(cache, info.reservation, now)

    def usable(name: str) -> bool:
        node = cache.nodes.get(name)
        return bool(
            node and _has_a_place(cache, member, node) and may_close(cache, info, node, node_filter, now)
        )

    return filter(usable, [membership.own_node(cache, member), *membership.confirmed_nodes(cache, member)])


def _has_a_place(cache: Cache, member: Reservation, node: Node) -> bool:
    """Whether the plan has more members of this one's task on the node than have come there before it."""
    task = member.slot and member.slot.task
    here = (other for other, use in room.held(cache, node) if other and use.key == member.set)
    before = sum(bool(o.slot and o.slot.task == task and guard.came_first(cache, o, member)) for o in here)
    return before < membership.confirmed_nodes(cache, member).get(node.name, 0)


def may_close(
    cache: Cache, info: ReservationInfo, node: Node, node_filter: asks.NodeFilter, now: float
) -> bool:
    """Whether the room is confirmed to its set there, or at least to nobody else."""
    member = info.reservation
    # A member with nowhere else to go waits for its node to recover, unless it needs DRA devices.
    by_dra = member.template.pending.resource_claims or node.serves_by_dra(info.amount)
    if cache.calendar.keeps_rest(member.set) and not by_dra:
        node = node.recovered
        downtimes = (
            downtime.within_life(cache, member, down, now) for down in cache.maintenance.on_node(node)
        )
        if any(down and now < down.start for down in downtimes):
            return False
    here = (
        use
        for each, use in room.held(cache, node)
        if use.end > now and (each is None or guard.came_first(cache, each, member))
    )
    own = [room.shape(cache, member)]
    others: list[Amounts] = []
    for use in here:
        (own if use.key == member.set else others).append(use.amount)
    needs = amounts.total(own)
    entry = cache.calendar.entries.get(member.set)
    booked = entry is not None and not amounts.subtract(needs, entry.on_nodes.get(node.name, {}))
    whole = stock.attached(daemon_sets.room(cache, node), node.stock)
    free = booked or room.how_many(whole, amounts.total(others), needs)
    return bool(free) and not node_filter.unfit(node)


def advance(cache: Cache, info: ReservationInfo, bridge: Placeholder, ctx: Context) -> Action | None:
    member, now = info.reservation, ctx.now

    def victims(node: Node, _: Amounts) -> list[Pod] | None:
        """Nobody, as `evict` chooses for all of the set's members on the node."""
        if info.owners:  # They have carried over, so no other node would do.
            return []
        is_planned = _has_a_place(cache, member, node)
        usable = is_planned and may_close(cache, info, node, asks.NodeFilter(cache, member, now), now)
        return [] if usable and asks.may_ask(cache, member) else None

    return closing.advance(cache, info, bridge, ctx, victims)


def evict(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """The last of its set's members to close a node evicts for them all, so that they agree on victims."""
    member, rsvset = info.reservation, cache.sets.get(info.reservation.set)
    if not (info.node and info.closes_node and rsvset and rsvset.status.may_preempt and closes(cache, info)):
        return None
    own = _bridges(cache, rsvset, info.node)
    window = rsvset.times.window(ctx.now) if rsvset.times else None
    if not (window and own and own[-1].holder == member.uid) or ctx.settled_at > ctx.now:
        return None
    if windows.awaits_scheduler(info) or not (found := _victims(cache, rsvset, info.node, ctx)):
        return None
    first = min(found, key=lambda pod: pod.leave_by)
    if ctx.now < first.leave_by:
        return RequeueAt(first.leave_by)
    return Evict(first, member, f"a window that is booked from {instant(window.start)}")


def _bridges(cache: Cache, rsvset: ReservationSet, node: Node) -> list[Placeholder]:
    siblings = cache.reservations.members[rsvset.uid]
    return [bridge for bridge in closing.waiting_on(cache, node.name) if bridge.holder in siblings]


def _victims(
    cache: Cache, rsvset: ReservationSet, node: Node, ctx: Context, going: Sequence[Pod] = ()
) -> list[Pod] | None:
    """The fewest pods that must go for all of the set's members that have closed the node."""
    occupants, bridges = resources.occupants(cache, node), closing.waiting_on(cache, node.name)
    served = bridges[: bridges.index(_bridges(cache, rsvset, node)[-1]) + 1]
    shares = filter(None, (obtainable.by_bridge(cache, bridge, node, ctx.now) for bridge in served))
    needs = amounts.resources(amounts.total({**share, "pods": amounts.ONE} for share in shares))
    needs, devices = (
        amounts.subtract(needs, node.devices_among(needs)),
        windows.wanted_by(cache, served, node),
    )

    window = rsvset.times.window(ctx.now) if rsvset.times else None
    rule, census = eviction.for_window(cache, rsvset, ctx.now), tenants.censuses(cache)[node.name]
    ends = {tenant.pod.uid: tenant.end for tenant in tenants.among(cache, node.name, census.special, ctx.now)}
    here = [pod for pod in occupants if not (window and ends.get(pod.uid, LATEST) <= window.start)]
    spared = {pod.uid for pod in here if not pod.leave_by}.union(ctx.unevictable)
    staying, evictable = rule.divide(here, spared)

    def choose(beside: list[Pod]) -> list[Pod] | None:
        def fits(rest: list[Pod]) -> bool:
            is_short = resources.lacking(needs, resources.free(node, beside + rest))
            return not is_short and windows.fits_beside(cache, node, beside + rest, devices)

        return eviction.choose(cache, evictable, fits, going)

    # A pod with notice may have to go in the place of one that terminates too late.
    slow = [pod for pod in here if pod.deleting and pod.uid in ends]
    in_time = choose(staying + slow) if slow and window and ctx.now < window.start else None
    outlasting = [pod for pod in slow if window and ends[pod.uid] >= window.end]
    return choose(staying + outlasting) if in_time is None else in_time


def may_evict(cache: Cache, summary: MemberSummary, ctx: Context) -> bool:
    """Whether evictions would get the set assembled. If not, nobody is evicted."""
    rsvset = summary.rsvset
    if eviction.for_window(cache, rsvset, ctx.now).highest is None or not summary.count("pending"):
        return False
    infos = [cache.info(member.uid) for member in summary.live]
    closed = {info.node.name: info.node for info in infos if info.node and _bridges(cache, rsvset, info.node)}
    clear: set[str] = set()
    going: list[Pod] = []
    for name, node in closed.items():
        if (found := _victims(cache, rsvset, node, ctx, going)) is not None:
            clear.add(name)
            going += found
    coming = sum(
        bool(info.node and (info.holds or info.occupants or info.node.name in clear)) for info in infos
    )
    return bool(closed) and (rsvset.assembled or coming + summary.count("used") >= rsvset.min_available)
