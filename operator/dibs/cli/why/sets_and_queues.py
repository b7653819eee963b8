"""The reports of `dibs why` on sets and queues."""

import math
from functools import partial

from dibs.api import Json
from dibs.cli import bookings, times
from dibs.cli.why import daemon_sets, in_the_way, owner_rules, reports
from dibs.model import Cache, Queue, ReservationSet, amounts, queues, reservation_info
from dibs.model.custom_resource import instant
from dibs.scheduling.admission import admit
from dibs.scheduling.drain import eviction
from dibs.scheduling.sets import member_summary
from dibs.scheduling.sets.member_summary import TaskSummary


def of_set(cache: Cache, rsvset: ReservationSet, now: float) -> Json:
    summary = member_summary.of(cache, rsvset, now)
    # What the nodes lack now says nothing of a window that is confirmed for later.
    seeking = rsvset.live and not rsvset.spec_error and not (rsvset.confirmed and summary.between_windows)
    return {
        "set": rsvset.name,
        "phase": rsvset.phase or "",
        "confirmed": bookings.confirmation(rsvset),
        **reports.readiness(rsvset),
        "queue": rsvset.queue,
        "minAvailable": rsvset.min_available,
        **{key: rsvset.status.as_json().get(key) for key in ("currentWindow", "nextWindow", "firstFreeAt")},
        "expiresAt": instant(rsvset.deadline) if rsvset.deadline else None,
        "tasks": [_task(cache, each, seeking, now) for each in summary.tasks],
        **in_the_way.of_set(cache, rsvset, now),
        "daemonSets": daemon_sets.in_the_way(cache, rsvset.tasks) if seeking and not rsvset.ready else [],
    }


def _task(cache: Cache, summary: TaskSummary, seeking: bool, now: float) -> Json:
    member, counts = summary.task.member, summary.counts()
    one_more = reservation_info.derive(member, cache.with_share(member), [], cache.nodes, [])
    return {
        "name": summary.task.name,
        "reserves": amounts.render(one_more.amount),
        "ownerRules": [owner_rules.describe(rule) for rule in member.rules],
        **counts,
        "nodes": reports.nodes(cache, one_more, now) if seeking and counts["pending"] else [],
    }


def of_queue(cache: Cache, queue: Queue, now: float) -> Json:
    found, line = admit.from_scratch(cache, now), queues.ancestors(cache.queues, queue.name)

    within = partial(queues.is_within, cache.queues)
    entries = [
        {
            "name": _title(cache, key, admission),
            "queue": admission.queue,
            "admitted": amounts.render(admission.amount),
            "cause": found.waits[key][1] if key in found.waits else "",
        }
        for key, admission in found.admissions.items()
        if admission.counts_in(queue.name, within)
    ]
    return {
        "queue": queue.name,
        **reports.readiness(queue),
        # The status is right even for a user who may not read the chart's settings.
        "evict": queue.status.evict or eviction.evict_mode(cache, queue.name),
        "evictFrom": next((ancestor.name for ancestor in line.queues if ancestor.evict), ""),
        "minNotice": times.duration(round(eviction.min_notice(cache, queue.name))),
        "reclaimWithin": times.duration(math.ceil(line.reclaim_within)) if line.reclaim_within else None,
        "affinity": line.affinity,
        "affinityFrom": next((each.name for each in line.queues if each.affinity is not None), ""),
        "nodeGroupLabel": cache.config.node_group_label,
        "limits": [
            {
                "queue": each.name,
                "limit": amounts.render(each.limit),
                "admitted": amounts.render(found.admitted.get(each.name, {})),
            }
            for each in line.queues
        ],
        "admitted": [each for each in entries if each["admitted"]],
        "waiting": [each for each in entries if each["cause"]],
    }


def _title(cache: Cache, key: str, admission: queues.Admission) -> str:
    def named(uid: str, otherwise: str) -> str:
        asker = cache.reservations.get(uid) or cache.sets.get(uid)
        return f"{asker.KIND.lower()}/{asker.name}" if asker else otherwise

    if key.startswith(queues.BEYOND):
        return f"what owners need beyond {named(key.removeprefix(queues.BEYOND), 'a reservation')}"
    if (running := admission.running) is None:
        return named(key, "")
    pods = ", ".join(sorted(cache.pods[uid].title for uid in running.pods))
    if running.ordinary:
        return f"pods of the class dibs-owner outside a live reservation: {pods}"
    if running.unplanned:
        return f"owners that overstay {named(running.asker, 'a deleted set')}: {pods}"
    return f"owners that have used up {named(key.removeprefix(queues.OUTSIDE), 'a reservation')}: {pods}"
