"""The pods that keep a window from its room, for an administrator. A status names only a team's own."""

from dibs.api import Json
from dibs.model import Booking, Cache, Pod, ReservationSet, amounts, queues
from dibs.model.bookings import calendar
from dibs.model.custom_resource import LATEST, instant
from dibs.scheduling.admission import admit, overstayers
from dibs.scheduling.capacity import tenants
from dibs.scheduling.drain import blockers


def of_set(cache: Cache, rsvset: ReservationSet, now: float) -> Json:
    """The first few pods that a tentative window waits for, and the number of all."""
    waiting = rsvset.confirmation.waiting if rsvset.confirmation and rsvset.live else None
    titles = set(waiting.pods if waiting else ())
    pods = [pod for pod in cache.pods.values() if pod.title in titles] if titles else []
    crowd = _crowd(cache, rsvset, now) if pods and waiting and not waiting.queue else None
    return _listed(cache, pods, waiting.count if waiting else 0, now, crowd)


def _crowd(cache: Cache, rsvset: ReservationSet, now: float) -> blockers.Crowd | None:
    if (entry := cache.calendar.entries.get(rsvset.uid)) and (window := entry.next_window(now)):
        return blockers.Crowd(cache, rsvset, window, entry.times.schedule.lead, now)
    return None


def of_booking(cache: Cache, booking: Booking, now: float) -> Json:
    """Those of its set, or else the pods that its status blames for taking a queue's limit."""
    rsvset = cache.sets.of_booking.get(booking.uid)
    if rsvset and (listed := of_set(cache, rsvset, now))["podsInTheWay"]:
        return listed
    if not any(blockers.OTHERS in (said.message or "") for said in booking.status.conditions or ()):
        return _listed(cache, [], 0, now)
    unplanned = queues.unplanned(admit.from_scratch(cache, now).admissions)
    line = queues.ancestors(cache.queues, booking.status.queue or "").queues
    uids = {uid for queue in line for uid in overstayers.in_queue(cache, queue.name, unplanned)}
    return _listed(cache, [cache.pods[uid] for uid in uids], len(uids), now)


def named(message: str, listed: Json, namespace: str) -> str:
    """A Booking's message, with names in place of the words that hide other teams' pods."""
    others = [row["pod"] for row in listed["podsInTheWay"] if not row["pod"].startswith(f"{namespace}/")]
    count = len(others) + listed["podsInTheWayCount"] - len(listed["podsInTheWay"])
    some = blockers.listed(others[: blockers.MOST_NAMED], count, "")
    return message.replace(blockers.OTHERS, some) if others else message


def windows_served(cache: Cache, pod: Pod) -> list[str]:
    """The bookings and sets that have the pod's node when its notice runs out, and want what it requests."""
    timeline = cache.calendar.nodes.get(pod.node) if pod.leave_by else None
    uses = timeline.between(pod.leave_by, pod.leave_by + 1) if timeline else []
    wanted = cache.devices.with_claims([pod]).keys() - {"pods"}
    keys = {use.key for use in uses if not wanted.isdisjoint(use.amount)}
    served = (key for key in keys if cache.calendar.stands(key) or cache.calendar.keeps_rest(key))
    return sorted(_title(cache.sets[key]) for key in served)


def _title(rsvset: ReservationSet) -> str:
    namespace = calendar.namespace_of(rsvset)
    return f"{rsvset.title} of {namespace}" if namespace else rsvset.title


def _listed(
    cache: Cache, pods: list[Pod], count: int, now: float, crowd: blockers.Crowd | None = None
) -> Json:
    rows = [
        {
            "pod": pod.title,
            "node": pod.node,
            "requests": amounts.render(cache.devices.with_claims([pod])),
            "endsBy": instant(end) if (end := tenants.gone_by(cache, pod, now)) < LATEST else None,
            "staysBecause": next(map(crowd.obstacle, crowd.in_the_way(pod.node, [pod])), "") if crowd else "",
        }
        for pod in sorted(pods, key=lambda pod: pod.title)
    ]
    return {"podsInTheWay": rows, "podsInTheWayCount": count}
