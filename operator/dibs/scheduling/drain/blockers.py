"""The pods in the way of a confirmed window: which of them dibs may evict and when, and which stay."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple

from dibs.model import Amounts, Cache, Pod, ReservationSet, amounts
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Use
from dibs.model.classes import Budget
from dibs.model.custom_resource import LATEST
from dibs.model.devices import stock
from dibs.model.schedules import Span, Window
from dibs.scheduling.capacity import outages, room, tenants
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.capacity.tenants import LATE_SECONDS, Tenant
from dibs.scheduling.context import SETTLE_SECONDS
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit.victims import Allowance, beyond, has_two_budgets

MOST_NAMED = 10
OTHERS = "pods of other namespaces"
# A pod is evicted this long before its grace period requires, to leave time for holding its room.
MARGIN_SECONDS = 2

Fits = Callable[[Iterable[Tenant]], bool]  # whether a window has its room while these stay


def named(pods: Iterable[Pod], namespace: str) -> list[str]:
    """The titles of the first few, with those of this namespace first."""
    return [pod.title for pod in nsmallest(MOST_NAMED, pods, lambda p: (p.namespace != namespace, p.title))]


def listed(titles: Sequence[str], count: int, namespace: str) -> str:
    """In words, from `named` and the number of all. A team, which has a `namespace`, sees only its own."""
    prefix = f"{namespace}/" if namespace else ""
    own = [title.removeprefix(prefix) for title in titles if title.startswith(prefix)]
    if len(own) < len(titles):
        return ", ".join([*own, OTHERS])
    return ", ".join([*own, f"{count - len(own)} more"] if count > len(own) else own)


class Clearing(NamedTuple):
    """How a window gets its room on one node."""

    victims: Sequence[Tenant] = ()
    blockers: Sequence[Tenant] = ()  # they stay, or go too late. Without any, the window starts on time
    is_stuck: bool = False  # whether not even late evictions would clear the node


class Crowd:
    """The pods as one window of a set meets them, while the cache stays as it is."""

    def __init__(self, cache: Cache, rsvset: ReservationSet, window: Window, lead: float, now: float) -> None:
        self.rule, self.window = eviction.for_window(cache, rsvset, now), window
        self._cache, self._rsvset, self._lead, self._now = cache, rsvset, lead, now
        self._start = max(window.start, min(self.rule.asked_at, now))
        self._censuses = tenants.censuses(cache)

    def in_the_way(self, node: str, pods: Iterable[Pod] | None = None) -> list[Tenant]:
        """Those of these pods, or of all on the node, that would still be there in the window."""
        if pods is None:
            pods = self._censuses[node].pods if node in self._censuses else ()
        return [
            tenant
            for tenant in tenants.among(self._cache, node, pods, self._now)
            if tenant.end > self._start and tenant.begin < self.window.end and not self._takes_in(tenant)
        ]

    def _takes_in(self, tenant: Tenant) -> bool:
        """Whether an owner carries over into this window. Its seat can be told only once the set exists."""
        if self._rsvset.uid in self._cache.sets:
            return tenant.next_set == self._rsvset.uid
        follows = (
            tenant.pod.membership and self.window.start - self._lead <= tenant.begin <= self.window.start
        )
        return bool(follows) and self.rule.is_own(tenant.pod)

    def leave_by(self, tenant: Tenant) -> float | None:
        """When dibs would evict the tenant. None if it may not, or if that would gain the window nothing."""
        pod, start = tenant.pod, self.window.start
        if pod.deleting or not self.rule.allows_once_unreserved(pod):
            return None
        notice = self.rule.notice(pod)
        earliest = min(pod.leave_by or LATEST, math.ceil(self._now + notice) if notice else int(self._now))
        due = int(max(start - pod.grace - MARGIN_SECONDS, start - self._lead + SETTLE_SECONDS))
        time = max(due, earliest, math.ceil(tenant.reserved_until))
        return time if self._gone_at(tenant, time) < min(tenant.end, self.window.end - LATE_SECONDS) else None

    def _gone_at(self, tenant: Tenant, evicted_at: float) -> float:
        """An eviction that is due counts as made for a second."""
        return max(evicted_at, self._now - 1) + tenant.pod.grace - LATE_SECONDS

    def leaves_in_time(self, tenant: Tenant) -> bool:
        time = None if self._was_refused(tenant) else self.leave_by(tenant)
        return time is not None and self._gone_at(tenant, time) <= self._start

    def obstacle(self, tenant: Tenant) -> str:
        """Why a tenant that the window waits for is not evicted in time, as far as that can be told."""
        pod = tenant.pod
        if pod.deleting:
            return "it is terminating"
        if objection := self.rule.objection(pod):
            return objection
        if not self.leaves_in_time(tenant):
            return self._delay(tenant)
        if has_two_budgets(bounds := self._budgets([pod]), pod):
            return "it has two PodDisruptionBudgets, so Kubernetes refuses its eviction"
        for bound in bounds:
            if isinstance(bound, Budget) and bound.covers(pod):
                return f"PodDisruptionBudget {bound.name} lets {bound.allowed} of its pods go"
            if bound.covers(pod):
                return f"its Job has retries for only {bound.allowed} of its pods"
        return ""

    def _delay(self, tenant: Tenant) -> str:
        grace = tenant.pod.grace
        if tenant.reserved_until > self._now and self._gone_at(tenant, tenant.reserved_until) > self._start:
            return "its own reservation or window ends too late"
        if self._outlasts_lead_time(tenant):
            return f"its grace period of {grace:.0f}s does not fit in the lead time"
        if notice := self.rule.notice(tenant.pod):
            return f"it was there first, and gets {notice:.0f}s of notice (minNotice)"
        return f"too little time is left for its grace period of {grace:.0f}s"

    def _outlasts_lead_time(self, tenant: Tenant) -> bool:
        return tenant.pod.grace + SETTLE_SECONDS > self._lead + LATE_SECONDS

    def _was_refused(self, tenant: Tenant) -> bool:
        return self._now < self._cache.calendar.unevictable.get(tenant.pod.uid, 0)

    def uses(self, node: str, evicting: bool) -> list[Use]:
        """What pods take of the node in the window, less those that are gone in time if it is `evicting`."""
        if (census := self._censuses.get(node)) is None or not census.pods:
            return []
        if not evicting or self.rule.spares_all_bound_by(census.last_bound):
            lasting, here = census.lasting, self.in_the_way(node, census.special)
        else:
            lasting, here = [], self.in_the_way(node)
        going = self._within_budgets(filter(self.leaves_in_time, here)) if evicting else set()
        return [*lasting, *(tenant.use for tenant in here if tenant.pod.uid not in going)]

    def for_ever(self, node: str, evicting: bool) -> list[Use]:
        """A part of `uses` that is quick to tell, and that is the same for any later start."""
        census = self._censuses[node]
        return census.lasting if not evicting or self.rule.spares_all_bound_by(census.last_bound) else []

    def uses_for_later_starts(self, node: str) -> list[Use]:
        """The same for any later start: a use overlaps the lead time of each window that its pod blocks."""
        if (census := self._censuses.get(node)) is None or not census.pods:
            return []
        spares_all = self.rule.spares_all_bound_by(census.last_bound)
        here = tenants.among(self._cache, node, census.special if spares_all else census.pods, self._now)
        going = self._within_budgets(
            tenant
            for tenant in here
            if not self._outlasts_lead_time(tenant) and self.rule.allows_once_unreserved(tenant.pod)
        )
        minute = math.ceil(self._now / 60) * 60  # The offer would otherwise change with each second.
        uses = list(census.lasting if spares_all else ())
        for pod, amount, begin, end, reserved_until, _ in here:
            if pod.uid in going:
                end = min(end, max(reserved_until, minute + self.rule.notice(pod)) + pod.grace)
            if (end := end if end == LATEST else math.ceil(end) - self._lead) > begin:
                uses.append(Use(begin, end, amount, pod.uid))
        return uses

    def with_notice(self, but_on: Collection[str]) -> list[Pod]:
        """The pods on other nodes whose evictions use up budgets and retries before the window is over."""
        noticed, on_node = self._cache.pods.noticed, self._cache.pods.on_node
        here = (pod for node in but_on for pod in on_node[node].values())
        nodes = set(noticed) - set(but_on) if self._cache.budgets or self.rule.job_retries(here) else ()
        return [pod for node in nodes for pod in noticed[node].values() if pod.leave_by < self.window.end]

    def _within_budgets(self, evictable: Iterable[Tenant]) -> set[str]:
        pods = [tenant.pod for tenant in evictable]
        return {pod.uid for pod in pods} - beyond(self._budgets(pods), pods)

    def _budgets(self, pods: list[Pod]) -> list[Budget | Allowance]:
        return [*self._cache.budgets.near(pods), *self.rule.job_retries(pods)]

    def clear(
        self, node: str, needs: Amounts, taken: list[Use], here: list[Tenant], going: Sequence[Pod]
    ) -> Clearing:
        """For so much room beside what is `taken`. `going` are victims elsewhere, which share budgets."""
        whole = room.rooms(self._cache).get(node, {})
        span = [(max(self._start, self._now), max(self.window.end, self._now + 1))]
        failed = Use(0, outages.near_until(self._now), self._cache.nodes[node].unhealthy, outages.TROUBLE)
        taken = occupancy.during([*taken, failed], span)

        def peak(staying: Iterable[Tenant]) -> Amounts:
            return occupancy.peak([*taken, *(tenant.use._replace(end=LATEST) for tenant in staying)])

        def fits(staying: Iterable[Tenant]) -> bool:
            return bool(room.how_many(whole, peak(staying), needs))

        if fits(here) or not fits([]):  # In the second case it is not pods that are in its way.
            return Clearing()
        if (victims := self._choose(here, self.leaves_in_time, fits, going)) is not None:
            return Clearing(victims)
        # The window is late anyway, so nobody goes in the place of a pod that is terminating.
        lasting = [tenant for tenant in here if not (tenant.pod.deleting and tenant.end < self.window.end)]
        late = self._choose_late(lasting, fits, going)
        staying = [tenant for tenant in here if not self.leaves_in_time(tenant)]
        if fits(staying):
            pods = [tenant.pod for tenant in here]
            guarded = beyond([bound._replace(allowed=0) for bound in self._budgets(pods)], pods)
            staying = [tenant for tenant in here if tenant in staying or tenant.pod.uid in guarded]
        most = peak(staying)
        short = {name for name, value in needs.items() if not room.how_many(whole, most, {name: value})}
        culprits = [tenant for tenant in staying if stock.competes(whole, tenant.amount, short)]
        if late is not None:
            culprits = [tenant for tenant in culprits if tenant in late or tenant.pod.deleting] or culprits
        return Clearing(late or (), culprits or staying, late is None)

    def _choose_late(self, here: list[Tenant], fits: Fits, going: Sequence[Pod]) -> list[Tenant] | None:
        """An eviction that was refused is tried again only if no others would do."""

        def may_go(tenant: Tenant) -> bool:
            return self.leave_by(tenant) is not None

        untried = self._choose(here, lambda t: may_go(t) and not self._was_refused(t), fits, going)
        if untried is None and any(map(self._was_refused, here)):
            return self._choose(here, may_go, fits, going)
        return untried

    def _choose(
        self, here: list[Tenant], may_go: Callable[[Tenant], bool], fits: Fits, going: Sequence[Pod]
    ) -> list[Tenant] | None:
        evictable = {tenant.pod.uid: tenant for tenant in here if may_go(tenant)}
        staying = [tenant for tenant in here if tenant.pod.uid not in evictable]
        pods = [tenant.pod for tenant in evictable.values()]

        def fits_beside(rest: list[Pod]) -> bool:
            return fits([*staying, *(evictable[pod.uid] for pod in rest)])

        chosen = eviction.choose(self._cache, pods, fits_beside, going, self.rule.job_retries(pods))
        return None if chosen is None else [evictable[pod.uid] for pod in chosen]


def taken(cache: Cache, view: Room, node: str, span: Span) -> list[Use]:
    """What `view` counts as booked on the node, and what else has room there and does not only ask for it."""
    kept = [
        use._replace(end=tenants.gives_way_at(cache, holder, node)) if holder else use
        for holder, use in room.kept(cache, cache.nodes[node])
    ]
    return view.booked(node, *span) + view.beyond_booked(node, kept, span[0])


def is_held(cache: Cache, uid: str, node: str, needs: Amounts) -> bool:
    """Whether the set's members and their owners have so much of the node already."""
    own = [(holder, use) for holder, use in room.held(cache, cache.nodes[node]) if use.key == uid]
    held = (use.amount for holder, use in own if holder is None or not cache.info(holder.uid).shortfall)
    return not amounts.subtract(needs, amounts.total(held))
