"""Where a gang assembles, and whether today's nodes could ever take it."""

from collections.abc import Iterator

from dibs.model import Cache, Pod
from dibs.scheduling import membership
from dibs.scheduling.sets import gangs
from dibs.scheduling.sets.fit_estimate import (
    NOBODY,
    Estimate,
    Removable,
    domains_at,
    own_topologies,
    shared_topology,
)
from dibs.scheduling.sets.member_summary import MemberSummary

REMOVABLE = Removable("removable", lambda pod, _: not pod.permanent)


def domain(cache: Cache, summary: MemberSummary) -> dict[str, str]:
    """For a gang whose pod affinity keeps it together: the labels of a zone or rack that fits it whole."""
    rsvset = summary.rsvset
    if _has_settled(cache, summary):
        return rsvset.status.topology_domain or {}
    if not (keys := shared_topology(cache, rsvset)):
        return {}
    if node := next(
        (cache.nodes[n] for each in rsvset.confirmed_nodes.values() for n in each if n in cache.nodes), None
    ):
        return {key: node.labels[key] for key in keys if key in node.labels}
    return next(filter(None, (each.domain() for each in _estimates(cache, summary))), {})


def task_domains(cache: Cache, summary: MemberSummary) -> dict[str, dict[str, str]]:
    """For tasks that each stay together, and apart from each other: the labels of a domain for each."""
    rsvset = summary.rsvset
    if not (keys := own_topologies(cache, rsvset)):
        return {}
    if rsvset.confirmed_nodes:
        return domains_at(cache, keys, rsvset.confirmed_nodes)
    if _has_settled(cache, summary):
        return rsvset.status.task_domains or {}
    return next(filter(None, (each.task_domains() for each in _estimates(cache, summary))), {})


def _has_settled(cache: Cache, summary: MemberSummary) -> bool:
    return any(cache.info(member.uid).node for member in summary.live) or bool(summary.count("used"))


def _estimates(cache: Cache, summary: MemberSummary) -> Iterator[Estimate]:
    """Free room first, then room that it may preempt, then room that it can wait for."""
    kinds = NOBODY, gangs.evictable(cache, summary.rsvset, summary.now), REMOVABLE
    return (Estimate(cache, summary, each, anywhere=True) for each in kinds)


def too_big(cache: Cache, summary: MemberSummary) -> bool:
    """Whether it would not fit even if the nodes were empty."""
    rsvset = summary.rsvset
    if summary.secured >= rsvset.min_available or not (rsvset.status.too_big or gangs.stuck(summary)):
        return False

    def removable(pod: Pod, _: object) -> bool:
        member = cache.reservations.members[rsvset.uid].get(pod.holder)
        return not (pod.permanent or (member and member.ready and not membership.outdated(cache, member)))

    key = "all but the members of", rsvset.uid, rsvset.generation
    return not Estimate(cache, summary, Removable(key, removable), anywhere=True, empty=True).would_assemble()
