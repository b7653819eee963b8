"""Preempts a pod whose class does not protect it, where kube-scheduler would if the pod had its own class.

dibs plans a node for each pod that waits, as kube-scheduler would, and evicts only the victims that
kube-scheduler cannot. It nominates nobody: a pod that slips into the freed room is one that kube-scheduler
can preempt by itself.

The waiting pod must have a higher priority, have waited 2 s, be allowed to preempt, and have got neither room
nor victims from kube-scheduler, which so takes an ordinary victim first. A pod whose reservation has just
gone gets 2 s too. The victim keeps its grace period, and a PodDisruptionBudget makes it the last choice but
does not save it. dibs preempts here only for resources, and not for a host port, anti-affinity or DRA
devices. Reservations and Bookings that preempt treat such a pod like any other of its own priority.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from dibs.api import Purpose, Role
from dibs.model import Amounts, Cache, Node, PendingPod, Pod, amounts
from dibs.model.protection import Lapse
from dibs.scheduling.fit import filters, node_rules, pod_groups, resources, victims, volumes

# A pod waits so long before anyone is evicted for it, as kube-scheduler or dibs may be about to place it.
SETTLE_SECONDS = 2
# So many nodes are compared for one pod, and so many pods get a node in one plan.
SAMPLE = 50
MOST_PLANNED = 20


class Preemption(NamedTuple):
    victim: Pod
    preemptor: Pod


class Option(NamedTuple):
    node: str
    victims: list[Pod]

    def cost(self, guarded: Container[str]) -> tuple[object, ...]:
        """Lowest first. What kube-scheduler can do by itself it will do, whatever dibs prefers."""
        lapsed = [pod for pod in self.victims if pod.lapse]
        highest = max((pod.priority for pod in self.victims), default=-(2**32))
        return bool(lapsed), sum(pod.uid in guarded for pod in lapsed), highest, len(self.victims), self.node


def next_preemption(cache: Cache, guarded: Container[str], now: float) -> Preemption | None:
    """`guarded` has the pods whose eviction a budget has refused, which are the last choice."""
    planned: dict[str, list[Pod]] = defaultdict(list)
    doomed: set[str] = set()
    hopeless: set[object] = set()
    for pod in sorted(preemptors(cache), key=lambda pod: (-pod.priority, pod.created, pod.uid)):
        if now < pod.created + SETTLE_SECONDS or cache.signature(pod) in hopeless:
            continue
        options = _options(cache, pod, planned, doomed, guarded)
        if (best := min(options, key=lambda option: option.cost(guarded), default=None)) is None:
            hopeless.add(cache.signature(pod))
            continue
        if victim := next((victim for victim in best.victims if victim.lapse), None):
            return None if _changes_hands(cache, best.node) else Preemption(victim, pod)
        planned[best.node].append(pod)
        doomed.update(victim.uid for victim in best.victims)
        if sum(map(len, planned.values())) >= MOST_PLANNED:
            break
    return None


def preemptors(cache: Cache) -> Iterator[PendingPod]:
    """The pods for which kube-scheduler has found neither room nor victims, and that outrank a lapsed pod."""
    lapsed = (pod for node in cache.pods.lapsed for pod in cache.pods.lapsed[node].values())
    if (lowest := min((pod.priority for pod in lapsed), default=None)) is not None:
        waiting = cache.pods.waiting.values()
        yield from (pod for pod in waiting if pod.priority > lowest and _seeks_victims(cache, pod))


def _seeks_victims(cache: Cache, pod: PendingPod) -> bool:
    asking: Pod | None = pod
    if cache.config.only_dibs_binds(pod):
        asking = next(
            (own for own in cache.pods.of_holder[pod.uid].values() if own.role is Role.STAND_IN), None
        )
    if not (asking and asking.unschedulable) or asking.nominated or pod.uid in cache.assumed.holder_of:
        return False
    if pod_groups.missing(cache, pod) > 1:
        return False  # Room for one pod of a gang would be of no use.
    # kube-scheduler preempts for no claim, and dibs cannot tell where a pod that it declines would fit.
    unjudged = pod.pending.resource_claims or filters.declined(cache, pod) or volumes.unready(cache, pod)
    return asking.spec.get("preemptionPolicy") != "Never" and not unjudged


def _options(
    cache: Cache,
    pod: PendingPod,
    planned: Mapping[str, list[Pod]],
    doomed: Container[str],
    guarded: Container[str],
) -> list[Option]:
    """A sample of the nodes with lapsed pods. Only if one of those would do, a sample of the others."""
    fit = filters.Filter(cache, pod, {pod.uid})

    def sample(names: Iterable[str]) -> list[Option]:
        nodes = (node for node in map(cache.nodes.get, names) if node and not _out_of_reach(pod, node))
        chosen = (
            (node, _victims(cache, pod, node, planned.get(node.name, []), doomed, guarded)) for node in nodes
        )
        usable = (
            Option(node.name, going)
            for node, going in chosen
            if going is not None and not fit.unfit_reason(node)
        )
        return list(islice(usable, SAMPLE))

    options = sample(cache.pods.lapsed)
    return options and options + sample(
        name for name in _reachable(cache, pod) if not cache.pods.lapsed[name]
    )


def _out_of_reach(pod: Pod, node: Node) -> bool:
    return bool(node_rules.unfit_reason(pod, node) or node.serves_by_dra(pod.requests))


def _reachable(cache: Cache, pod: PendingPod) -> Mapping[str, bool]:
    """The nodes on which the pod would fit if all of a lower priority were gone."""

    def ask(node: Node) -> bool | None:
        if _out_of_reach(pod, node):
            return None
        stronger = [other for other in _staying(cache, pod, node) if not _yields(other, pod)]
        return None if resources.shortage(node, stronger, pod.requests) else True

    return cache.scans.of(("lapsed", cache.signature(pod)), ask)


def _staying(cache: Cache, pod: Pod, node: Node) -> list[Pod]:
    """What counts against the pod there once those that are leaving have left."""
    nominees = (other for other in cache.pods.nominated[node.name].values() if other.priority >= pod.priority)
    closing = (bridge for bridge in cache.pods.bridges[node.name].values() if bridge.closes_node)
    return [*(other for other in resources.occupants(cache, node) if not other.deleting), *closing, *nominees]


def _changes_hands(cache: Cache, node: str) -> bool:
    """Whether some of the node's room only looks free, for the moment of a handover or a swap."""
    return any(
        bridge.purpose in (Purpose.HANDOVER, Purpose.SWAP) for bridge in cache.pods.bridges[node].values()
    )


def _still_reserved(cache: Cache, node: Node, staying: list[Pod]) -> Amounts:
    """What stays reserved of the room of owners beyond their reservations, if only these pods stay."""
    holders = {pod.holder for pod in cache.pods.lapsed[node.name].values() if pod.lapse == Lapse.BEYOND}
    return amounts.total(
        amounts.subtract(
            cache.info(uid).amount, amounts.of(other for other in staying if other.holder == uid)
        )
        for uid in holders
        if uid in cache.reservations
    )


def _yields(other: Pod, pod: Pod) -> bool:
    return other.priority < pod.priority and not (other.protected or other.role is Role.BRIDGE)


def _victims(
    cache: Cache, pod: Pod, node: Node, planned: list[Pod], doomed: Container[str], guarded: Container[str]
) -> list[Pod] | None:
    here = [other for other in _staying(cache, pod, node) if other.uid not in doomed]
    # If kube-scheduler can make the room by itself, no lapsed pod goes. A guarded one goes only if it must.
    for spared in (cache.pods.lapsed[node.name], guarded, ()):
        movable = {other.uid: other for other in here if _yields(other, pod) and other.uid not in spared}
        fixed = [*planned, *(other for other in here if other.uid not in movable)]

        def fits(rest: list[Pod], fixed: list[Pod] = fixed) -> bool:
            used = amounts.total([amounts.load(fixed + rest), _still_reserved(cache, node, fixed + rest)])
            return not resources.shortage_beside(node, used, pod.requests)

        if (chosen := victims.choose(movable.values(), pod.priority, fits)) is not None:
            return chosen
    return None
