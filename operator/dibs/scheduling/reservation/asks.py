"""The holds that kube-scheduler places: what they look like, and where they must not go."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from dibs.api import Json, Role, names
from dibs.model import (
    Cache,
    Node,
    PendingPlaceholder,
    PendingPod,
    Placeholder,
    Reservation,
    amounts,
    pods,
    steering,
)
from dibs.model.reservations import BLANK_POD
from dibs.scheduling import membership
from dibs.scheduling.capacity import guard, neighbours, until
from dibs.scheduling.fit import control_plane, daemon_sets, filters, resources
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.fit.pod_affinity import PodAffinity
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.fit.spread import Placed
from dibs.scheduling.pod import avoiding
from dibs.scheduling.queues import quota

# cluster-autoscaler adds no node for a pod of lower priority.
LOWEST_THAT_SCALES_UP = -10
# Before it takes booked room, a reservation looks for other room on so many of the nodes that have windows.
SAMPLE = 50


class Everyone:
    """kube-scheduler has weighed an ask against all other holds already."""

    def __contains__(self, holder: object) -> bool:
        return True


def may_ask(cache: Cache, reservation: Reservation) -> bool:
    """Whether the reservation's set still wants it, and its queue has admitted it."""
    wanted = not reservation.set or membership.current(cache, reservation)
    return wanted and quota.admitted(cache, reservation)


def is_outdated(cache: Cache, reservation: Reservation, pod: Placeholder) -> bool:
    """Whether the template was edited, or the admission withdrawn, before status recorded the pod's node."""
    if reservation.node:
        return False
    return not reservation.matches_template(pod) or not (
        reservation.set or quota.admitted(cache, reservation)
    )


def steer(cache: Cache, reservation: Reservation, pod: PendingPod) -> PendingPod:
    """The pod, kept to the nodes that the reservation's set and queue allow."""
    return quota.steer(cache, reservation, membership.steer(cache, reservation, pod))


def steering_rules(cache: Cache, reservation: Reservation) -> Json:
    """What `steer` goes by. When that changes, an ask that waits is made anew."""
    barred = control_plane.barred_nodes(cache, reservation)
    rules = quota.affinity(cache, reservation) | membership.domain(cache, reservation)
    return rules | {"barred nodes": barred} if barred else rules


def missing_class(cache: Cache, reservation: Reservation) -> str:
    spec = reservation.template.spec
    if (name := spec.get("priorityClassName")) and name not in cache.priority_classes:
        return f'PriorityClass "{name}" does not exist'
    if (name := spec.get("runtimeClassName")) and name not in cache.runtime_classes:
        return f'RuntimeClass "{name}" does not exist'
    return device_filter.template_error(cache, reservation)


def priority(cache: Cache, reservation: Reservation) -> int:
    own = _own_priority(cache, reservation)
    if max_priority := quota.max_priority(cache, reservation):
        own = min(own, max_priority.priority)
    return min(own, LOWEST_THAT_SCALES_UP) if membership.in_too_big_gang(cache, reservation) else own


def capped(cache: Cache, reservation: Reservation) -> str:
    """A warning, if it states a priority that its queue does not allow."""
    max_priority = quota.max_priority(cache, reservation)
    if max_priority and (own := _own_priority(cache, reservation)) and own > max_priority.priority:
        return "Its priority of {} counts as {}, the maxPriority of queue {}".format(own, *max_priority)
    return ""


def _own_priority(cache: Cache, reservation: Reservation) -> int:
    spec = reservation.template.spec
    if named := cache.priority_classes.get(spec.get("priorityClassName", "")):
        value = named.value
    else:
        label = 0 if reservation.spec_error else reservation.labels.get(names.PRIORITY, 0)
        value = int(label if spec.get("priority") is None else spec["priority"])
    return max(-(2**31), min(value, names.HIGHEST_PRIORITY))


def expected_owner(cache: Cache, reservation: Reservation) -> PendingPod:
    """The template, with what its RuntimeClass adds, and steered by its queue and its set."""
    return steer(cache, reservation, _template(cache, reservation))


def _template(cache: Cache, reservation: Reservation) -> PendingPod:
    """The template with what its RuntimeClass adds, kept off the control-plane nodes that it may not have."""
    pod = reservation.template
    if runtime := cache.runtime_classes.get(pod.spec.get("runtimeClassName", "")):
        selector = {**(pod.spec.get("nodeSelector") or {}), **runtime.node_selector}
        tolerations = [*(pod.spec.get("tolerations") or ()), *runtime.tolerations]
        pod = steering.respecified(pod, nodeSelector=selector, tolerations=tolerations)
    return control_plane.steer(cache, reservation, pod)


def as_admitted(cache: Cache, reservation: Reservation) -> PendingPod:
    return steer(cache, reservation, admitted_template(cache, reservation))


def admitted_template(cache: Cache, reservation: Reservation) -> PendingPod:
    """The template, with the tolerations that admission gave the reservation's last ask or hold.

    Until there is one, those of ExtendedResourceToleration, unless a dry run has shown that it is off.
    """
    owner, last = _template(cache, reservation), cache.last_admitted.get(reservation.uid)
    if last and reservation.matches_template(last):
        return steering.respecified(owner, tolerations=list(last.tolerations))
    extended = [
        name for name in amounts.resources(owner.requests) if "/" in name and cache.tolerates_extended
    ]
    injected = [{"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in extended]
    return steering.respecified(owner, tolerations=[*(owner.spec.get("tolerations") or ()), *injected])


def only_at(node: str, tolerations: list[Json]) -> PendingPod:
    """No labels and no terms, so that nothing but room decides."""
    return steering.pinned(steering.respecified(BLANK_POD, tolerations=tolerations), node)


class NodeFilter:
    """Judges any number of nodes for a reservation, as if the reservation `instead_of` were gone."""

    def __init__(self, cache: Cache, reservation: Reservation, now: float, instead_of: str = "") -> None:
        self._now = now
        self._cache, self._reservation, self._own = cache, reservation, {reservation.uid, instead_of}

    def unfit(self, node: Node) -> UnfitReason | None:
        """Why the reservation's owner could not use this node, or the reservation may not have it."""
        if barred := control_plane.unfit_reason(self._cache, self._reservation, node):
            return barred
        # The anti-affinity of a hold from release 0.1.0 does not select an ask's encoded labels.
        found = self.filter.unfit_reason(node) or self._beside_holds.repelled(node)
        found = found or self._repels_a_window(node)
        return found or self._booked_before(until.of_reservation(self._cache, self._reservation), node)

    def unfit_to_ask(self, node: Node) -> UnfitReason | None:
        """As `unfit`, but a reservation with no end takes booked room if no other is free."""
        reason = self.unfit(node)
        if not (
            reason
            and reason.summary == guard.BOOKED
            and until.may_be_provisional(self._cache, self._reservation)
        ):
            return reason
        too_soon = self._booked_before(self._now + guard.SHORTEST_LOAN_SECONDS, node)
        return reason if too_soon or self._has_unbooked_room else None

    def _repels_a_window(self, node: Node) -> UnfitReason | None:
        """The calendar has weighed the nodes that it has confirmed to the reservation's own set."""
        if not self._repelled_domains or self._repelled_domains.isdisjoint(node.labels.items()):
            return None
        is_own = node.name in membership.confirmed_nodes(self._cache, self._reservation)
        return None if is_own else UnfitReason("where anti-affinity would keep out a confirmed window")

    @cached_property
    def _repelled_domains(self) -> set[neighbours.Label]:
        cache, reservation = self._cache, self._reservation
        life = [(self._now, until.of_reservation(cache, reservation))]
        windows = neighbours.kept_from(cache, reservation.set, reservation.template, life)
        return {label for _, domains in windows for label in domains}

    def _booked_before(self, end: float, node: Node) -> UnfitReason | None:
        return guard.unfit_reason(self._cache, self._reservation, node, (self._now, end), self._own)

    @cached_property
    def _has_unbooked_room(self) -> bool:
        booked = self._cache.calendar.nodes
        roomy = resources.nodes_for(self._cache, self._cache.with_share(self._reservation)).values()
        with_windows = islice((node for node in roomy if node.name in booked), SAMPLE)
        nodes = chain((node for node in roomy if node.name not in booked), with_windows)
        return any(not (self.unfit(node) or self._cannot_hold(node)) for node in nodes)

    def turned_down(self, node: Node) -> UnfitReason | None:
        """Why dibs would not keep an ask that kube-scheduler placed on this node. The status quotes it."""
        reason = self.unfit_to_ask(node) or self._cannot_hold(node)
        team = self._reservation.labels.get(names.BOOKING_NAMESPACE)
        return reason.seen_from(team) if reason and team else reason

    def _cannot_hold(self, node: Node) -> UnfitReason | None:
        amount = self._cache.with_share(self._reservation)
        unlisted = avoiding.unlisted(node, amount)
        return unlisted or daemon_sets.unfit_reason(self._cache, node, self._reservation, amount)

    @cached_property
    def filter(self) -> filters.Filter:
        return filters.Filter(self._cache, self._owner, Everyone(), self._future_owners())

    @cached_property
    def _owner(self) -> PendingPod:
        return as_admitted(self._cache, self._reservation)

    @cached_property
    def _beside_holds(self) -> PodAffinity:
        return PodAffinity(self._cache, self._owner, self._own)

    def _future_owners(self) -> Iterator[Placed]:
        """The template of each other reservation that keeps room for this namespace, on its node.

        kube-scheduler spreads the holds too, but it sees neither the team's pods nor a hold in mid-swap.
        """
        cache, namespace = self._cache, self._owner.namespace
        own = pods.placeholders(cache.placed.in_namespace[cache.config.holds_namespace].values())
        places = {pod.holder: pod.node for pod in own if pod.role is not Role.TOP_UP and not pod.done_at}
        for uid, node in places.items():
            other = cache.reservations.get(uid)
            if other and uid not in self._own and other.template.namespace == namespace:
                yield other.template.labels, node


def unfit(
    cache: Cache, reservation: Reservation, node: Node, now: float, instead_of: str = ""
) -> UnfitReason | None:
    return NodeFilter(cache, reservation, now, instead_of).unfit(node)


# That policy is the ask's, and the user never set it.
NEVER_PREEMPTS = re.compile(
    r"( no new claims to deallocate,| still not schedulable,)?"
    r" preemption: not eligible due to preemptionPolicy=Never\."
)
# So is the name of a request in the ask's claim.
REQUEST_NAME = re.compile(r"request [0-9a-f]{12}-\d+-\d+: ")


def refusal(ask: PendingPlaceholder, avoided: avoiding.Avoided) -> str:
    return avoided.explain(REQUEST_NAME.sub("", NEVER_PREEMPTS.sub("", ask.pending.message)))
