"""The reports of `dibs why`. Every judgement in them comes from the code that the operator decides with."""

from dataclasses import replace

from dibs.api import Json, names
from dibs.cli.why import owner_rules
from dibs.model import Cache, CustomResource, Maintenance, Pod, ReservationInfo, amounts
from dibs.model.custom_resource import instant
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import daemon_sets, filters, resources
from dibs.scheduling.fit.devices import filter as devices
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.lending import victims
from dibs.scheduling.pod import schedule
from dibs.scheduling.pod.schedule import Outcome
from dibs.scheduling.reservation import asks

NEAR_MISSES = 5
OUTCOMES = {
    Outcome.JOIN: "It can join reservation {}",
    Outcome.WAIT: "It waits for a reservation: {}",
    Outcome.PREEMPT: "It preempts, {}",
    Outcome.BORROW: "It can borrow idle room of reservation {}",
    Outcome.STAND_IN: "It joins no reservation, so dibs asks kube-scheduler for a node: {}",
    Outcome.VOLUMES: "It waits for its volumes: {}",
    Outcome.CLAIMS: "It waits for its resource claims: {}",
    Outcome.DECLINE: "dibs declines it: {}",
    Outcome.LEAVE: "dibs leaves it to kube-scheduler: {}",
}
UNBOOKED = ". No room is booked for it, so it may get none then either"
NOT_CREATED = "No such pod has been made"
UNOWNED = "no reservation has this pod among its owners"
IGNORED = f"the pod has the label {names.IGNORED}"


def _visible(pod: Pod, sees_volumes: bool) -> Pod:
    """A claim that the user may not list would pass for one that does not exist."""
    return pod if sees_volumes else replace(pod, claims=())


def apart(pod: Pod) -> tuple[str, str] | None:
    """Why no scheduler weighs an unbound pod."""
    if pod.deleting or pod.finished:
        return "Ended", "It is being deleted" if pod.deleting else "It has ended"
    if gates := pod.spec.get("schedulingGates"):
        return "Gated", f"It waits for its scheduling gates: {', '.join(gate['name'] for gate in gates)}"
    return None


def _out_of_reach(cache: Cache, pod: Pod) -> tuple[str, str] | None:
    """Why dibs does not weigh an unbound pod at all."""
    if pod.uid in cache.pods.waiting:
        return None
    if not (pod.deleting or pod.finished or _ours(cache, pod)):
        return "OtherScheduler", f"It belongs to the scheduler {pod.scheduler}, so dibs never binds it"
    if found := apart(pod):
        return found
    if filters.declined(cache, pod) or devices.missing(pod):
        return None
    return Outcome.LEAVE.value, "It is with kube-scheduler; dibs steps in once that finds it unschedulable"


def _refused(cache: Cache) -> dict[str, UnfitReason]:
    """The reservations whose status says that the cluster refuses their bridges."""
    refused = (each for each in cache.reservations.values() if each.reason == Reason.HOLD_REFUSED)
    return {each.uid: UnfitReason("failing to hand over", each.reason) for each in refused}


def _result(cache: Cache, pod: Pod, now: float) -> tuple[str, str]:
    result = schedule.decide(cache, pod, now, _refused(cache), patient=False)
    cause = result.message or (result.info.reservation.name if result.info else "")
    if result.outcome is Outcome.PREEMPT and pod.uid in cache.reservations.nominated_in:
        info = cache.info(cache.reservations.nominated_in[pod.uid])
        leaving = ", ".join(sorted(owner.title for owner in info.owners if owner.leaving))
        ahead = ", ".join(each.title for each in info.ahead_of(pod, ()))
        cause += f". Still leaving: {leaving or 'none'}. Nominees ahead of it: {ahead or 'none'}"
    if result.outcome is Outcome.JOIN and result.info and victims.must_wait(cache, result.info, pod, (), ()):
        cause += f", once borrowers have left: within {result.info.reservation.status.reclaim_within}"
    unowned = IGNORED if pod.ignored else UNOWNED
    # kube-scheduler gives its own pod any room that comes free, inside a reservation or not.
    outside = result.outcome is Outcome.WAIT and not cache.config.only_dibs_binds(pod)
    words = "It waits for a reservation, or for any free room: {}" if outside else OUTCOMES[result.outcome]
    if result.outcome is Outcome.STAND_IN and pod.class_for_borrowing:
        words = "It is a borrower, and waits for free room: {}"
    return result.outcome.value, words.format(cause or unowned)


def borrowed(pod: Pod, lender: str) -> tuple[str, str]:
    then = "must leave when an owner needs the room" if pod.is_on_loan else "runs on as an ordinary pod"
    return "Borrowed", f"It was bound to {pod.node} as a borrower of {lender}, and {then}"


def blank(pod: Pod) -> Json:
    report: Json = {"pod": pod.title, "node": pod.node, "requests": amounts.render(pod.requests)}
    return report | {"reservation": "", "condition": "", "candidates": [], "nearMisses": []}


def of_pod(cache: Cache, raw: Json, now: float, sees_volumes: bool = True) -> Json:
    """This changes the pod's record in the cache: a bound pod is weighed as if it had to be placed again."""
    pod = cache.pods.parse(raw)
    unbound = cache.pods.parse({**raw, "spec": {**raw["spec"], "nodeName": ""}, "status": {}})
    # The record of a bound pod leaves out the devices of its claims.
    report = blank(replace(pod, requests={**unbound.requests, **pod.requests}) if pod.node else pod)
    if holder := pod.holder:
        known = cache.reservations.get(holder)
        name = known.name if known else ""
        where = f"reservation {name}" if known else "a reservation that is gone"
        if pod.role:
            served = f"pod {cache.pods[holder].title}" if holder in cache.pods else where
            outcome, message = "Internal", f"It is dibs's own {pod.role} for {served}"
        elif pod.borrows:
            outcome, message = borrowed(pod, where)
        else:
            outcome, message = "Joined", f"It was bound to {pod.node} as an owner of {where}"
        return report | {"outcome": outcome, "message": message, "reservation": name}

    cache.pods.put(pod.uid, unbound if pod.node else pod)
    weighed = _visible(cache.pods[pod.uid], sees_volumes)
    if pod.node:
        outcome, message = "Outside", f"It was bound to {pod.node}, outside any reservation"
        report["ifCreatedNow"] = _if_created(cache, weighed, now)
    else:
        outcome, message = _out_of_reach(cache, pod) or _result(cache, weighed, now)
        if pod.pending and pod.pending.reason:
            report["condition"] = f"{pod.pending.reason}: {pod.pending.message}"
    return report | {"outcome": outcome, "message": message} | _prospects(cache, weighed, now)


def of_future_pod(cache: Cache, raw: Json, now: float, sees_volumes: bool = True) -> Json:
    pod = _visible(cache.pods.parse(raw), sees_volumes)
    result = {"outcome": "NotCreated", "message": NOT_CREATED}
    if pod.node:
        return blank(pod) | result | {"ifCreatedNow": f"It runs on {pod.node}, outside any reservation"}
    return blank(pod) | result | {"ifCreatedNow": _if_created(cache, pod, now)} | _prospects(cache, pod, now)


def _ours(cache: Cache, pod: Pod) -> bool:
    return cache.config.only_dibs_binds(pod) or cache.config.is_kube_scheduler(pod.scheduler)


def _if_created(cache: Cache, pod: Pod, now: float) -> str:
    beyond = None if _ours(cache, pod) else _out_of_reach(cache, pod)
    return (beyond or _result(cache, replace(pod, version=0), now))[1]


def _prospects(cache: Cache, pod: Pod, now: float) -> Json:
    """Nothing fits a pod that dibs would not bind."""
    cause = filters.declined(cache, pod) if _ours(cache, pod) else "it belongs to another scheduler"
    declined = UnfitReason("the pod is declined", cause) if cause else None
    absent = "" if declined else devices.missing(pod)
    waiting = UnfitReason("waiting for the pod's claim", absent) if absent else None
    candidates = schedule.every_candidate(cache, pod, now, _refused(cache))
    missed = owner_rules.near_misses(cache, pod, {info.reservation.uid for info, _ in candidates})
    return {
        "candidates": [_candidate(info, waiting or each or declined) for info, each in candidates],
        "nearMisses": [] if pod.class_for_borrowing else missed[:NEAR_MISSES],
    }


def _candidate(info: ReservationInfo, unfit_reason: UnfitReason | None) -> Json:
    return {
        "reservation": info.reservation.name,
        "node": info.node.name if info.node else "",
        "left": amounts.render(info.remainder),
        "fits": unfit_reason is None,
        "objection": str(unfit_reason or ""),
    }


def readiness(about: CustomResource) -> Json:
    unseen = "It has no status yet. If that lasts, dibs is not running."
    # Ready only tells of the clock then, and would pass for a promise.
    unbooked = about.reason == Reason.SCHEDULED and about.condition(conditions.CONFIRMED).status == "False"
    return {
        "ready": about.ready,
        "reason": about.reason,
        "message": (about.message or unseen) + (UNBOOKED if unbooked else ""),
        "warning": about.condition(conditions.WARNING).message or "",
    }


def of_maintenance(window: Maintenance) -> Json:
    """From its status, which lists only the first of many nodes and of many who are displaced."""
    status = window.status.as_json()
    return {
        "maintenanceWindow": window.name,
        "phase": window.phase or "",
        **readiness(window),
        **{key: status.get(key) for key in ("window", "nodeCount", "displacedCount")},
        **{key: status.get(key, []) for key in ("nodes", "displaced")},
    }


def of_reservation(cache: Cache, uid: str, now: float, sees_volumes: bool = True) -> Json:
    info = cache.info(uid)
    reservation = info.reservation
    unusable = reservation.fatal_error or devices.template_error(cache, reservation)
    seeking = reservation.live and not (reservation.node or unusable)
    pending = (
        pod for pod in cache.pods.values() if not (pod.node or pod.role or pod.deleting or pod.finished)
    )
    waiting = [pod for pod in pending if any(rule.matches(pod) for rule in reservation.rules)]
    return {
        "reservation": reservation.name,
        "phase": reservation.phase or "",
        **readiness(reservation),
        "set": reservation.labels.get(names.SET, "") if reservation.set else "",
        "queue": reservation.queue,
        "node": reservation.node,
        "reserved": amounts.render(info.amount),
        "expiresAt": instant(reservation.deadline) if reservation.deadline else None,
        "ownerRules": [owner_rules.describe(rule) for rule in reservation.rules],
        "owners": _listed(info.owners),
        "borrowers": _listed(info.borrowers),
        "nodes": nodes(cache, info, now) if seeking else [],
        "waiting": [
            {"pod": pod.title, "cause": _stopped_by(cache, info, _visible(pod, sees_volumes), now)}
            for pod in sorted(waiting, key=lambda pod: pod.title)
        ],
    }


def _listed(pods: list[Pod]) -> list[Json]:
    ordered = sorted(pods, key=lambda pod: pod.title)
    return [{"pod": pod.title, "requests": amounts.render(pod.requests)} for pod in ordered]


def nodes(cache: Cache, info: ReservationInfo, now: float) -> list[Json]:
    """Grouped by what they lack, with the nearest miss of each group first."""
    groups: dict[str, list[tuple[str, UnfitReason]]] = {}
    node_filter = asks.NodeFilter(cache, info.reservation, now)
    for name, node in sorted(cache.nodes.items()):
        staying = resources.occupants(cache, node, without=info.holds)
        unfit_reason = node_filter.unfit_to_ask(node) or resources.shortage(node, staying, info.amount)
        unfit_reason = unfit_reason or daemon_sets.unfit_reason(cache, node, info.reservation, info.amount)
        unfit_reason = unfit_reason or devices.too_few_free(cache, node, info) or UnfitReason("")
        groups.setdefault(unfit_reason.summary, []).append((name, unfit_reason))
    return [
        {
            "objection": summary,
            "nodes": [
                {"name": name, "detail": unfit_reason.detail}
                for name, unfit_reason in sorted(group, key=lambda each: -each[1].left)
            ],
        }
        for summary, group in sorted(groups.items(), key=lambda each: (-len(each[1]), each[0]))
    ]


def _stopped_by(cache: Cache, info: ReservationInfo, pod: Pod, now: float) -> str:
    reservation = info.reservation
    if not reservation.live:
        return f"The reservation is {'being deleted' if reservation.deleting else reservation.phase}"
    outcome, message = _out_of_reach(cache, pod) or _result(cache, pod, now)
    if outcome in (Outcome.WAIT, Outcome.STAND_IN):
        for candidate, unfit_reason in schedule.every_candidate(cache, pod, now, _refused(cache)):
            if candidate.reservation.uid == reservation.uid:
                return f"The reservation is {unfit_reason}"
    return message
