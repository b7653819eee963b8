"""The next action for one set. Status comes before members, because it records what was used or given up."""

import math
from dataclasses import dataclass

from dibs.api import Json
from dibs.api.reservation import Phase
from dibs.api.reservation_set import ReservationSetStatus
from dibs.model import Cache, Reservation, ReservationSet
from dibs.model.custom_resource import Status, instant, seconds
from dibs.model.sets import Task
from dibs.scheduling import backoff, conditions
from dibs.scheduling.actions import Recheck, RequeueAt
from dibs.scheduling.bookings import clearing, ending, succession
from dibs.scheduling.calendar import answers
from dibs.scheduling.conditions import Cut, Reason
from dibs.scheduling.context import Context
from dibs.scheduling.queues import extensions, quota
from dibs.scheduling.reservation import job_end, requeue
from dibs.scheduling.sets import gang_placement, gangs, member_summary
from dibs.scheduling.sets import status as set_status
from dibs.scheduling.sets.member_summary import MemberSummary
from dibs.scheduling.sets.status import SetPhase

# So many members are made, changed or deleted before dibs looks at the set again.
BATCH = 128
# A change of nothing but its counts waits so long for each member, and a second at most.
COUNT_SECONDS = 0.001
RETRY_SECONDS = 5
# For so long at most, the first status of a Booking's set waits while the calendar answers others.
ANSWERS_SECONDS = 4
# The other set's asks may be in kube-scheduler's back-off for 10 s, and new asks would pass them.
YIELD_SECONDS = 20
TOO_BIG = "It would not fit on today's nodes even if they were empty, so its holds give way to any pod"
NOT_ENOUGH = "By dibs's estimate, evictions would not be enough"


@dataclass(frozen=True)
class CreateMembers:
    manifests: list[Json]


@dataclass(frozen=True)
class UpdateMembers:
    """Bring members up to date with everything but the template."""

    members: list[Reservation]
    task: Task
    window_start: str


@dataclass(frozen=True)
class DeleteAll:
    surplus: list[Reservation] | list[ReservationSet]


@dataclass(frozen=True)
class UpdateSetStatus:
    rsvset: ReservationSet
    status: Status


SetAction = CreateMembers | UpdateMembers | DeleteAll | UpdateSetStatus | RequeueAt


def next_action(cache: Cache, uid: str, ctx: Context) -> SetAction:
    rsvset, now = cache.sets.get(uid), ctx.now
    if rsvset is None or rsvset.deleting:
        return RequeueAt()  # Its members are the garbage collector's.
    if rsvset.place.unchecked or cache.is_leftover(rsvset):
        return RequeueAt(now + RETRY_SECONDS)
    members = cache.reservations.members[uid].values()
    if rsvset.ended:
        if live := [member for member in members if member.live]:
            surplus = succession.dispensable(cache, live, uid, now)
            return DeleteAll(surplus[:BATCH]) if surplus else RequeueAt(now + succession.POLL_SECONDS)
        # Its schedule says until when its owners may stay. The set of a Booking goes with that.
        window = rsvset.status.current_window if rsvset.phase == Phase.SUCCEEDED else None
        last = max(rsvset.ended_at, seconds(window.end) if window else 0)
        due = math.inf if rsvset.booking else last + ctx.retention
        if now >= due and any(pod.protected for pod in cache.pods.of_set[uid].values()):
            return RequeueAt(recheck=Recheck(uid, requeue.SCAN_SECONDS))
        if now >= due:
            return DeleteAll([rsvset])
        return UpdateSetStatus(rsvset, seen) if (seen := conditions.acknowledged(rsvset)) else RequeueAt(due)
    if _gives_way_to_answers(cache, rsvset, now):
        return RequeueAt(now + ANSWERS_SECONDS / 10)
    summary = member_summary.of(cache, rsvset, now)
    cut = extensions.of_set(cache, rsvset, now)
    result = _ending(cache, summary, now) or _cut_short(summary, cut, now) or _phase(cache, summary, ctx)
    if result is None:
        return RequeueAt()
    result = result._replace(cut=cut)
    answer = answers.of_set(cache, rsvset)
    if answer and answer.confirmed and result.phase in (Phase.EXPIRED, Phase.FAILED):
        answer = answer._replace(message=answers.OVER)
    found = set_status.render(summary, result, now, answer)
    count_at = ctx.memory.counted_at + min(COUNT_SECONDS * len(members), 1)
    if found == rsvset.status:
        count_at = math.inf
    elif now >= count_at or set_status.decisions(found) != set_status.decisions(rsvset.status):
        return UpdateSetStatus(rsvset, found)
    unwanted = [m for m in members if m.live] if result.retry_at else summary.orphans
    if surplus := succession.dispensable(cache, unwanted, uid, now):
        return DeleteAll(surplus[:BATCH])
    admitted = quota.granted(cache, rsvset, member_summary.demand(cache, summary, now))
    # Members follow their set into another queue only once that has admitted it.
    follow = admitted or all(member.queue == rsvset.queue for member in summary.live)
    for each in summary.tasks if follow and not (rsvset.spec_error or ctx.backing_off) else ():
        current = each.task.revision, summary.window_start
        stale = [
            m for m in each.live.values() if m.slot and (m.slot.revision, m.slot.window_start) != current
        ]
        if stale:
            return UpdateMembers(stale[:BATCH], each.task, summary.window_start)
    paused = rsvset.spec_error or summary.between_windows or result.retry_at or ctx.backing_off
    paused = paused or result.reason is Reason.NOT_CONFIRMED
    if admitted and not paused and (missing := summary.missing(cache, BATCH)):
        return CreateMembers(missing)
    # Whether it can assemble depends on every node.
    short = summary.live and summary.secured < (
        rsvset.replicas if rsvset.confirmed_nodes else rsvset.min_available
    )
    until = min(_next_deadline(summary, result, ctx), job_end.due(cache, rsvset), count_at)
    until = min(until, now + succession.POLL_SECONDS) if unwanted else until
    return RequeueAt(until, Recheck(uid, requeue.SCAN_SECONDS) if short or cut else None)


def _gives_way_to_answers(cache: Cache, rsvset: ReservationSet, now: float) -> bool:
    """The first status of a Booking's set costs two writes, which would slow a burst of requests down."""
    new = rsvset.booking and not rsvset.phase and now < rsvset.created + ANSWERS_SECONDS
    if not (cache.calendar.answering and new and rsvset.schedule):
        return False
    return not any(map(rsvset.schedule.current, (now, now + ANSWERS_SECONDS)))


def _ending(cache: Cache, summary: MemberSummary, now: float) -> SetPhase | None:
    rsvset = summary.rsvset
    recurs = rsvset.spec_error or (rsvset.schedule and rsvset.schedule.cron)
    used, failed = summary.count("used"), summary.count("failed")
    if not recurs and used and not any(each.open for each in summary.tasks):
        return SetPhase(Reason.SUCCEEDED, f"Owners took {used} of its members", Phase.SUCCEEDED)
    if rsvset.deadline is not None and now >= rsvset.deadline:
        return SetPhase(Reason.EXPIRED, f"Expired at {instant(rsvset.deadline)}", Phase.EXPIRED)
    if over := job_end.message(cache, rsvset, now):
        return SetPhase(Reason.JOB_ENDED, over, Phase.EXPIRED)
    if rsvset.schedule and rsvset.schedule.pending(now) is None:
        return SetPhase(Reason.EXPIRED, "Its last window has ended", Phase.EXPIRED)
    if not recurs and failed and not used and rsvset.replicas - failed < rsvset.min_available:
        return SetPhase(
            Reason.NODE_DELETED, f"The only node of {failed} of its members was deleted", Phase.FAILED
        )
    return None


def _cut_short(summary: MemberSummary, cut: Cut | None, now: float) -> SetPhase | None:
    """A set whose extension has run into a booked limit ends, or if it has a schedule gives up its window."""
    rsvset, window = summary.rsvset, summary.window
    if window and rsvset.reason == Reason.EXTENSION_CUT and summary.recorded.retry_at:
        return SetPhase(Reason.EXTENSION_CUT, rsvset.message, retry_at=window.end)
    if cut is None or now < cut.end or summary.between_windows:
        return None
    if window:
        return SetPhase(Reason.EXTENSION_CUT, cut.message, retry_at=window.end)
    return SetPhase(Reason.EXTENSION_CUT, cut.message, Phase.EXPIRED)


def _phase(cache: Cache, summary: MemberSummary, ctx: Context) -> SetPhase | None:
    """The phase and reason of a live set. None while its queue has not answered yet."""
    rsvset, now = summary.rsvset, ctx.now
    assembled = gangs.assembled(cache, summary)
    if rsvset.spec_error:
        return SetPhase(Reason.INVALID_SPEC, rsvset.spec_error, assembled=assembled)
    if rsvset.stands_aside:
        return SetPhase(Reason.NOT_CONFIRMED, "Holds nothing, as its room was given to another")
    if rsvset.schedule and summary.between_windows and (window := rsvset.schedule.pending(now)):
        begins = instant(window.start - rsvset.schedule.lead)
        return SetPhase(
            Reason.SCHEDULED, set_status.expires_first(rsvset, now) or f"Holds nothing until {begins}"
        )
    if rsvset.booking and rsvset.confirmation and rsvset.confirmation.lapsed and not summary.live:
        return SetPhase(Reason.NOT_CONFIRMED, "Holds nothing, as this window is not confirmed")
    idle_since = ending.idle_since(cache, summary, assembled, now)
    if given_up := _idle(summary, idle_since, now):
        return given_up
    attempts = summary.recorded.failed_attempts or 0
    if not assembled and now < (retry_at := member_summary.retry_at(summary)):
        kept = Reason.YIELDED if rsvset.reason == Reason.YIELDED else Reason.TIMED_OUT
        return SetPhase(kept, rsvset.message, attempts=attempts, retry_at=retry_at)
    wait = None
    if not quota.granted(cache, rsvset, member_summary.demand(cache, summary, now)):
        wait = cache.admissions.waits.get(rsvset.uid)
        # One that grew past its limit in mid-assembly goes on to its timeout.
        if wait is None or assembled or not summary.live:
            return wait and SetPhase(Reason(wait[0]), wait[1], assembled=assembled, attempts=attempts)
    result, last_error = _assembling(cache, summary, assembled, ctx), ctx.memory.last_error
    result = result._replace(idle_since=idle_since)
    message = set_status.progress(summary)
    if wait:
        result = result._replace(reason=Reason(wait[0]), message=wait[1])
    elif last_error:
        result = result._replace(reason=Reason.MEMBER_REFUSED, message=f"{message}. {last_error}")
    refused = next(filter(member_summary.refused, summary.live), None)
    if assembled and refused:
        return result._replace(reason=Reason.HOLD_REFUSED, message=message)
    if assembled:
        if summary.count("used") and not any(each.open for each in summary.tasks):
            return result._replace(reason=Reason.WINDOW_USED)
        usable = summary.count("available") or not summary.count("pending")
        reason = Reason.AVAILABLE if usable and summary.secured >= rsvset.min_available else Reason.SHORTFALL
        return result if last_error else result._replace(reason=reason)
    if rsvset.confirmed_nodes:
        return result  # The room is its own, so it never gives that back.
    since = seconds(summary.recorded.assembling_since) or math.ceil(now)
    # Members that it gave back while the cluster refuses them could not be held again.
    if not (gangs.evicting(summary) or refused) and (cause := _give_up(cache, summary, since, now)):
        first = YIELD_SECONDS if cause[0] is Reason.YIELDED else RETRY_SECONDS
        retry_at = math.ceil(now) + backoff.delay(attempts, first, 300)
        told = f"{cause[1]}, and tries again at {instant(retry_at)}. Before that, {message}"
        return SetPhase(cause[0], told, attempts=attempts + 1, retry_at=retry_at)
    return result._replace(since=since, attempts=attempts)


def _idle(summary: MemberSummary, since: float, now: float) -> SetPhase | None:
    """A set that nobody uses ends, or if it recurs gives up its present window."""
    rsvset, window = summary.rsvset, summary.window
    given_up = rsvset.reason == Reason.IDLE and summary.recorded.retry_at
    if not (given_up or (since and now >= since + rsvset.idle_timeout)):
        return None
    message = f"Nobody has used it for {rsvset.idle_timeout:g} s"
    if window and rsvset.schedule and rsvset.schedule.cron:
        return SetPhase(Reason.IDLE, f"{message}, so it has given up this window", retry_at=window.end)
    return SetPhase(Reason.IDLE, message, Phase.EXPIRED)


def _assembling(cache: Cache, summary: MemberSummary, assembled: bool, ctx: Context) -> SetPhase:
    rsvset, message, now = summary.rsvset, set_status.progress(summary), ctx.now
    result = SetPhase(
        Reason.ASSEMBLING,
        message,
        assembled=assembled,
        domain=gang_placement.domain(cache, summary),
        task_domains=gang_placement.task_domains(cache, summary),
    )
    if rsvset.confirmed_nodes:
        return result._replace(may_preempt=clearing.may_evict(cache, summary, ctx))
    too_big = not assembled and gang_placement.too_big(cache, summary)
    may_preempt = not too_big and gangs.may_preempt(cache, summary, now)
    outlook = ""
    if too_big:
        outlook = TOO_BIG
    elif not may_preempt and gangs.entitled(cache, rsvset) and gangs.stuck(summary):
        first = gangs.goes_first(cache, rsvset, now)
        outlook = f"Set {first.name} preempts first" if first else NOT_ENOUGH
    message = f"{message.rstrip('.')}. {outlook}" if outlook else message
    return result._replace(message=message, may_preempt=may_preempt, too_big=too_big)


def _give_up(cache: Cache, summary: MemberSummary, since: float, now: float) -> tuple[Reason, str] | None:
    if (timeout := summary.rsvset.timeout) and now >= since + timeout:
        return Reason.TIMED_OUT, f"It gave everything back after {timeout:g} s"
    if senior := gangs.outranked_by(cache, summary, now):
        other = "another set" if summary.rsvset.booking else f"set {senior.name}"
        return Reason.YIELDED, f"It gave everything back for {other}"
    return None


def _next_deadline(summary: MemberSummary, result: SetPhase, ctx: Context) -> float:
    rsvset, now = summary.rsvset, ctx.now
    times = [rsvset.deadline or 0, result.retry_at, ctx.memory.retry_at, result.cut.end if result.cut else 0]
    if result.since:
        times.append(result.since + rsvset.timeout)
    if result.idle_since:
        times.append(result.idle_since + rsvset.idle_timeout)
    if rsvset.schedule:
        for window in filter(None, (rsvset.schedule.pending(now), rsvset.schedule.starting_after(now))):
            times += [window.start - rsvset.schedule.lead, *window]
    return min((each for each in times if each > now), default=math.inf)


def late(old: ReservationSetStatus, new: Status) -> str:
    """What to warn of when this status is written: a window has started, and the set is not whole."""
    if not (isinstance(new, ReservationSetStatus) and new.started and new.current_window):
        return ""
    start, have = new.current_window.as_json()["start"], (new.available or 0) + (new.used or 0)
    told = old.started and old.current_window and old.current_window.start == new.current_window.start
    if told or have >= (new.replicas or 0):
        return ""
    return f"Only {have} of {new.replicas} members are held, and its window started at {start}"
