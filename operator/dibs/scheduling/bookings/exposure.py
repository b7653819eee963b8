"""Tells of the pods of a started workload that its booking does not protect, such as those of a trial run.

dibs cannot mend them. A pod's class is set when it is made, and a pod that had the class before the window
would count against the queue wherever it ran, so that the team's own windows would wait for it.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from enum import StrEnum

from dibs.api import names
from dibs.model import Booking, Cache, Pod, ReservationSet
from dibs.model.schedules import Window
from dibs.scheduling.bookings import starting
from dibs.scheduling.bookings.starting import Outcome
from dibs.scheduling.conditions import STARTED, Reason
from dibs.scheduling.drain import eviction

EVENT = "Unprotected"
# In the message of the condition Started, what follows this is about pods.
_LEAD = ". Not protected: "


class Exposure(StrEnum):
    OUTSIDE = "running outside the booking"
    INSIDE = "running inside it with no protection"
    WAITING = "waiting for a node"


def told(cache: Cache, booking: Booking, outcome: Outcome | None, now: float) -> Outcome | None:
    """The outcome, with the pods as they are now. None stands for what was last said, in and out."""
    said = booking.condition(STARTED)
    reason, message = outcome or (said.reason or "", said.message or "")
    if reason not in (Reason.RESUMED, Reason.NOT_SUSPENDED):
        return outcome
    current = message.partition(_LEAD)[0] + _report(cache, booking, now)
    return outcome if current == message else Outcome(Reason(reason), current)


def is_news(booking: Booking, outcome: Outcome) -> bool:
    """Whether the outcome tells of such pods, and the Booking does not yet."""
    return _LEAD in outcome.message and _LEAD not in (booking.condition(STARTED).message or "")


def what_matters(pod: Pod | None) -> Hashable:
    """No other change to a pod alters what is told."""
    return (pod.node, pod.holder, pod.unschedulable, pod.workloads) if pod and _may_be_exposed(pod) else None


def _may_be_exposed(pod: Pod) -> bool:
    return not (pod.role or pod.protected or pod.finished or pod.leaving)


def _report(cache: Cache, booking: Booking, now: float) -> str:
    rsvset, window = cache.sets.of_booking.get(booking.uid), starting.next_window(cache, booking, now)
    if not (booking.workload and rsvset and window and window.start <= now):
        return ""
    exposed = [
        (pod, how)
        for pod in _pods_of(cache, booking)
        # A later pod that waits is one too many for the booking, and loses nothing yet.
        if (pod.node or _is_early(pod, window)) and (how := _exposure(cache, rsvset, pod, now))
    ]
    if not exposed:
        return ""
    counts = Counter(how for _, how in exposed)
    found = ", ".join(f"{n} pod{'s' * (n != 1)} {how}" for how in Exposure if (n := counts[how]))
    oldest = min((pod for pod, _ in exposed), key=lambda pod: (pod.created, pod.name))
    if _is_early(oldest, window):
        target = f"{booking.workload.kind.lower()}/{booking.workload.name}"
        advice = (
            "Those from before the window stay so. To stop all its pods and get protected ones:"
            f" kubectl delete -n {booking.namespace} {target}, and apply it again"
        )
    else:
        advice = f"For the cause: kubectl dibs why -n {booking.namespace} pod/{oldest.name}"
    return f"{_LEAD}{found}. {advice}"


def _pods_of(cache: Cache, booking: Booking) -> Iterator[Pod]:
    waiting = (uid for uid, pod in cache.pods.waiting.items() if pod.namespace == booking.namespace)
    for uid in {*cache.placed.in_namespace[booking.namespace], *waiting}:
        # Not the placed record: that of a pod that is being bound has a node, but no reservation yet.
        if (pod := cache.pods.get(uid)) and _may_be_exposed(pod) and booking.uid in naming(cache, pod):
            yield pod


def naming(cache: Cache, pod: Pod) -> list[str]:
    """The uids of the Bookings that start a workload of this pod."""
    keys = (
        (each.api_version.partition("/")[0], each.kind, pod.namespace, each.name) for each in pod.workloads
    )
    return [uid for key in keys for uid in cache.bookings.by_workload[key]]


def _exposure(cache: Cache, rsvset: ReservationSet, pod: Pod, now: float) -> Exposure | None:
    if pod.node and not eviction.has_reserved_room(cache, pod, now):
        return Exposure.OUTSIDE
    promised = any(cache.config.protects(task.member) for task in rsvset.tasks)
    if not promised or pod.priority >= names.HIGHEST_PRIORITY:
        return None
    return Exposure.INSIDE if pod.node else Exposure.WAITING


def _is_early(pod: Pod, window: Window) -> bool:
    return pod.created < math.floor(window.start)  # A pod's time has whole seconds.
