"""The plan for a pending pod: which reservation it joins, or what it does instead."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple, cast

from dibs.api import names
from dibs.model import Cache, PendingPod, Pod, Reservation, ReservationInfo
from dibs.scheduling import membership
from dibs.scheduling.fit import booked_devices, filters, pod_groups, reasons, resources, volumes
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.lending import loans, victims
from dibs.scheduling.pod import among_owners, eligibility, successors

INVALID = UnfitReason("with an invalid spec")
NONE_FITS = "no reservation fits, and `dibs why` gives the causes"
NO_LENDER = "no reservation lends now. A booking lends only from a few seconds after its start"
PREEMPTING = "waiting for owners to leave reservation "
# Before a loan, dibs looks at so many of the pods that wait for the lender.
OWNERS_SAMPLED = 20


class Outcome(StrEnum):
    """The values are the reasons in a waiting pod's PodScheduled condition."""

    JOIN = "Joining"
    WAIT = "WaitingForReservation"
    PREEMPT = "Preempting"
    BORROW = "Borrowing"
    RECLAIM = "WaitingForBorrowers"
    STAND_IN = "WaitingForNode"
    VOLUMES = "WaitingForVolumes"
    CLAIMS = "WaitingForResourceClaims"
    DECLINE = "Declined"
    LEAVE = "Left"  # to kube-scheduler


class Seat(NamedTuple):
    pod: PendingPod
    reservation: str
    node: str


class ScheduleResult(NamedTuple):
    outcome: Outcome
    message: str = ""
    info: ReservationInfo | None = None
    transient: bool = False
    non_preempting: bool = False  # its stand-in evicts nobody, as the pod can do so inside a reservation
    brief: str = ""  # the message without figures, if it has any
    gang: Sequence[Seat] = ()  # the pods that must be assumed in one step


Others = Callable[[str], Collection[Pod]]
Classes = Collection[Sequence[Reservation]]


class Candidate(NamedTuple):
    info: ReservationInfo
    unfit_reason: UnfitReason | None
    stands_for: int  # so many reservations of its class have the same unfit reason


def named(pod: Pod) -> str:
    return (pod.pending.affinity.name or "") if pod.pending and pod.pending.affinity else ""


def awaits_chain(cache: Cache, pod: Pod) -> bool:
    """Whether a controller that no watch has brought yet could make the pod an owner."""
    return cache.matcher.names_custom_controllers(pod.namespace) and cache.chains.awaits(pod)


def classes_of(cache: Cache, pod: Pod, among: Iterable[str] | None = None) -> Classes:
    """The reservations that the pod is an owner of, or those of them that are `among` these."""
    if pod.ignored:
        return []
    if name := named(pod):
        of_booking = cache.equivalent.of(rule for rule in cache.matcher.rules_of(pod) if rule.booking == name)
        reservation = cache.reservations.named.get(name)
        return [*of_booking, *_owned(cache, pod, [reservation.uid] if reservation else [])]
    return cache.equivalent.of(cache.matcher.rules_of(pod)) if among is None else _owned(cache, pod, among)


def _owned(cache: Cache, pod: Pod, among: Iterable[str]) -> Classes:
    own = cache.matcher.reservations_of(pod)
    return [[cache.reservations[uid]] for uid in among if uid in own]


def filter_for(cache: Cache, pod: Pod) -> filters.Filter:
    """The holds of the pod's own reservations do not stand in its way."""
    return filters.Filter(cache, pod, cache.matcher.reservations_of(pod, pod.uid))


def candidates(
    cache: Cache,
    pod: Pod,
    classes: Classes,
    now: float,
    failed: Mapping[str, UnfitReason] | None = None,
    others: Others | None = None,
    fit: filters.Filter | None = None,
) -> Iterator[Candidate]:
    """The best come first, with what speaks against each."""
    fit = fit or filter_for(cache, pod)

    def entry(members: Sequence[Reservation], place: int) -> tuple[Any, ...]:
        info = cache.info(members[place].uid)
        coming = _coming(cache, info, pod, others)
        useless = bool(info.reservation.fatal_error or (info.reservation.once and (coming or info.used_by)))
        order = (
            () if useless else (victims.cost(cache, info, pod, coming), eligibility.rank(info, pod, coming))
        )
        rank = useless, order, info.reservation.uid
        return rank, members, place, info, coming

    heapq.heapify(heap := [entry(members, 0) for members in classes])
    while heap:
        _, members, place, info, coming = heapq.heappop(heap)
        invalid = INVALID if info.reservation.fatal_error else None
        unfit_reason = invalid or eligibility.unfit_reason(cache, info, pod, coming, fit, now)
        rest = len(members) - place - 1
        typical = rest and len(coming) == len(cache.assumed.by_holder[info.reservation.uid])
        if typical and unfit_reason and eligibility.on_any_node(cache, info, pod, coming, unfit_reason, now):
            yield Candidate(info, unfit_reason, 1 + rest)
            continue
        if rest and not (typical or unfit_reason):
            # The pods on their way in set it apart from its class, so the next one may rank better.
            heapq.heappush(heap, entry([members[place]], 0))
            heapq.heappush(heap, entry(members, place + 1))
            continue
        yield Candidate(info, unfit_reason or (failed or {}).get(info.reservation.uid), 1)
        if rest:
            heapq.heappush(heap, entry(members, place + 1))


def every_candidate(
    cache: Cache, pod: Pod, now: float, failed: Mapping[str, UnfitReason]
) -> list[tuple[ReservationInfo, UnfitReason | None]]:
    own = () if pod.ignored else cache.matcher.reservations_of(pod)
    found = candidates(cache, pod, [[cache.reservations[uid]] for uid in own], now, failed)
    return [(each.info, each.unfit_reason) for each in found]


def _coming(cache: Cache, info: ReservationInfo, pod: Pod, others: Others | None) -> list[Pod]:
    uid = info.reservation.uid
    return info.ahead_of(pod, others(uid) if others else cache.assumed.by_holder[uid].values())


def decide(
    cache: Cache,
    pod: Pod,
    now: float,
    failed: Mapping[str, UnfitReason],
    patient: bool,
    among: Iterable[str] | None = None,
) -> ScheduleResult:
    """`patient` says that the pod is new enough to wait for a reservation that is being placed."""
    ours, ignored = cache.config.only_dibs_binds(pod), pod.ignored
    if not ours and (ignored or not cache.matcher.rules_of(pod)):
        if pod.is_borrower and cache.reservations.lending:
            return _as_borrower(cache, pod, now, failed, Outcome.WAIT)
        return ScheduleResult(Outcome.LEAVE)
    if pod.group and not (ours or pod.unschedulable or pod_groups.has_routed_fellow(cache, pod)):
        return ScheduleResult(Outcome.LEAVE, "dibs steps in once that finds it unschedulable")
    if result := _held_back(cache, pod):
        return result
    if (missing := pod_groups.missing(cache, pod)) > 1:
        return _with_its_gang(cache, cast(PendingPod, pod), missing, now, failed, patient)
    classes = classes_of(cache, pod, among)
    info, against = _first_fit(candidates(cache, pod, classes, now, failed))
    if info:
        return ScheduleResult(Outcome.JOIN, info=info)
    message, brief = _messages(cache, pod, against)
    retrying = any(each.transient for each in failed.values())
    transient = retrying or (
        patient and (awaits_chain(cache, pod) or any(each.transient for each in against))
    )
    nominated_in = cache.reservations.nominated_in.get(pod.uid) or cache.assumed.proposed.get(pod.uid, "")
    if where := cache.reservations.get(nominated_in):
        return ScheduleResult(Outcome.PREEMPT, PREEMPTING + where.name)
    if not transient and (info := preemptible(cache, pod, classes, now, failed)):
        # A refusal may be due to a bridge that has just gone, so kube-scheduler gets time to try again.
        if pod.requires_reservation or (not patient and _is_refused_for_good(cache, pod)):
            return ScheduleResult(Outcome.PREEMPT, PREEMPTING + info.reservation.name, info)
        outcome = Outcome.STAND_IN if ours else Outcome.WAIT
        return ScheduleResult(outcome, message, transient=patient, non_preempting=True, brief=brief)
    waits = transient or not ours or _insists(cache, pod, now)
    outcome = Outcome.WAIT if waits else Outcome.STAND_IN
    if not waits and pod.is_borrower and (pod.class_for_borrowing or cache.reservations.lending):
        return _as_borrower(cache, pod, now, failed, outcome)
    return ScheduleResult(outcome, message, transient=transient, brief=brief)


def _as_borrower(
    cache: Cache, pod: Pod, now: float, failed: Mapping[str, UnfitReason], otherwise: Outcome
) -> ScheduleResult:
    """A borrower runs outside if it can. Its stand-in stays while it waits, in case room comes free."""
    if cause := loans.why_unserved(cache, pod):
        return ScheduleResult(otherwise, f"it cannot borrow, as {cause}")
    if not is_refused_outside(cache, pod):
        return ScheduleResult(Outcome.STAND_IN, "it borrows only if no node has room", transient=True)
    info, against = loans.choose(cache, pod, now, failed, lambda lender: _an_owner_fits(cache, lender, now))
    if info:
        return ScheduleResult(Outcome.BORROW, info=info)
    if not against:
        return ScheduleResult(otherwise, NO_LENDER)
    message = f"it cannot borrow now: {reasons.summarize(against)}"
    return ScheduleResult(otherwise, message, brief=f"it cannot borrow now: {NONE_FITS}")


def _an_owner_fits(cache: Cache, info: ReservationInfo, now: float) -> bool:
    """Whether one waits although it fits, as it does for a moment after a write has failed."""
    waiting = (pod for rule in info.reservation.rules for pod in cache.matcher.waiting_for(rule))
    owners = (pod for pod in waiting if not (pod.ignored or pod.uid in cache.assumed.holder_of or pod.group))
    return any(
        not (
            _held_back(cache, pod)
            or eligibility.unfit_reason(cache, info, pod, (), filter_for(cache, pod), now)
        )
        for pod in islice(owners, OWNERS_SAMPLED)
    )


def _held_back(cache: Cache, pod: Pod) -> ScheduleResult | None:
    if cause := filters.declined(cache, pod):
        return ScheduleResult(Outcome.DECLINE, cause)
    if cause := volumes.unready(cache, pod):
        return ScheduleResult(Outcome.VOLUMES, cause)
    if cause := device_filter.unready(cache, pod):
        return ScheduleResult(Outcome.CLAIMS, cause)
    return None


def _insists(cache: Cache, pod: Pod, now: float) -> bool:
    if pod.requires_reservation:
        return not (pod.ignored or booked_devices.runs_beside(cache, pod, now))
    assumed = cache.assumed.by_holder
    return bool(successors.awaited(cache, pod, classes_of(cache, pod), lambda uid: assumed[uid].values()))


def _with_its_gang(
    cache: Cache, pod: PendingPod, missing: int, now: float, failed: Mapping[str, UnfitReason], patient: bool
) -> ScheduleResult:
    """So many pods join at once, or none does. No owner is evicted for a gang that has yet to start."""
    needs = f"its gang needs {missing} pods to start together"
    pods = [pod, *(each for each in pod_groups.waiting_fellows(cache, pod) if not _held_back(cache, each))]
    if len(pods) < missing:
        brief = f"{needs}, and too few can be scheduled yet"
        return ScheduleResult(
            Outcome.WAIT, f"{needs}, and only {len(pods)} can be scheduled yet", brief=brief
        )
    # A launcher must not take the place of a worker.
    pods.sort(key=lambda each: (_size(each), -each.created, each.name), reverse=True)
    seats, left_out, against = seat(cache, pods, len(pods) - missing, now, failed)
    if left_out is None or len(seats) >= missing:
        if own := next((each for each in seats if each.pod is pod), None):
            return ScheduleResult(Outcome.JOIN, info=cache.info(own.reservation), gang=seats)
        return ScheduleResult(Outcome.WAIT, "other pods of its gang join first", gang=seats)
    message, brief = _messages(cache, left_out, against)
    transient = any(each.transient for each in (*failed.values(), *(against if patient else ())))
    waits = transient or not cache.config.only_dibs_binds(pod) or any(_insists(cache, p, now) for p in pods)
    return ScheduleResult(
        Outcome.WAIT if waits else Outcome.STAND_IN,
        f"{needs}, and {left_out.name} has no room beside {len(seats)} of them: {message}",
        transient=transient,
        brief=f"{needs}, and not all have room: {brief or message}",
    )


def _size(pod: Pod) -> tuple[int, int]:
    return sum(value for name, value in pod.requests.items() if "/" in name), pod.requests.get("cpu", 0)


def seat(
    cache: Cache,
    pods: Iterable[PendingPod],
    spare: int,
    now: float,
    failed: Mapping[str, UnfitReason] | None = None,
    others: Others | None = None,
) -> tuple[list[Seat], Pod | None, Counter[UnfitReason]]:
    """Where the pods would join in turn, and the last that would not, with the causes.

    It stops once more than `spare` have no room. Each pod is assumed while the later ones are weighed, and
    the cache is left as it was.
    """
    seats, left_out, against = list[Seat](), None, Counter[UnfitReason]()
    try:
        for pod in pods:
            found = candidates(cache, pod, classes_of(cache, pod), now, failed, others)
            info, unfit_reasons = _first_fit(found)
            if info and info.node:
                seats.append(Seat(pod, info.reservation.uid, info.node.name))
                cache.assumed.assume(*seats[-1])
                continue
            left_out, against, spare = pod, unfit_reasons, spare - 1
            if spare < 0:
                break
    finally:
        for each in seats:
            cache.assumed.forget(each.pod.uid)
    return seats, left_out, against


def _first_fit(found: Iterable[Candidate]) -> tuple[ReservationInfo | None, Counter[UnfitReason]]:
    against: Counter[UnfitReason] = Counter()
    for info, unfit_reason, count in found:
        if unfit_reason is None:
            return info, against
        against[unfit_reason] += count
    return None, against


def _messages(cache: Cache, pod: Pod, against: Mapping[UnfitReason, int]) -> tuple[str, str]:
    """With the figures, and without them."""
    if pod.ignored:
        return f"the pod has the label {names.IGNORED}", ""
    if against:
        then = f"; {window}" if (window := membership.next_window(cache, pod)) else ""
        return reasons.summarize(against) + then, NONE_FITS + then
    later = membership.pending_set_message(cache, pod)
    if pod.booking and not later:
        return membership.missed_booking(cache, pod), ""
    if named(pod) and not later and cache.matcher.rules_of(pod):
        return f"no reservation named {named(pod)} has this pod among its owners", ""
    return later or reasons.summarize(against), ""


def preemptible(
    cache: Cache,
    pod: Pod,
    classes: Classes,
    now: float,
    skip: Container[str] = (),
    others: Others | None = None,
) -> ReservationInfo | None:
    return among_owners.choose(cache, pod, classes, skip, lambda info: _coming(cache, info, pod, others), now)


def is_refused_outside(cache: Cache, pod: Pod) -> bool:
    """Whether kube-scheduler has found neither room nor victims for the pod, or for its stand-in."""
    tried = cache.pods.of_holder[pod.uid].values() if cache.config.only_dibs_binds(pod) else [pod]
    return any(each.unschedulable and not each.nominated for each in tried)


def _is_refused_for_good(cache: Cache, pod: Pod) -> bool:
    return is_refused_outside(cache, pod) and not _fits_but_for_a_bridge(cache, pod)


def _fits_but_for_a_bridge(cache: Cache, pod: Pod) -> bool:
    return any(
        not resources.shortage(node, resources.occupants(cache, node), pod.requests)
        and not filters.unfit_reason(cache, pod, node, {pod.uid})
        for name in cache.pods.bridges
        if (node := cache.nodes.get(name)) and not cache.pods.closed(name)
    )
