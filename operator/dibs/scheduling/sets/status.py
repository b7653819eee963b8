"""A set's status."""

import math
from collections import Counter
from typing import NamedTuple

from dibs.api import Json, durations
from dibs.api.names import QUEUE, SET
from dibs.api.reservation import Condition, Phase
from dibs.api.reservation_set import ReservationSetStatus
from dibs.model import amounts, sets
from dibs.model.custom_resource import ENDED, instant
from dibs.model.schedules import Times, Window
from dibs.scheduling import conditions
from dibs.scheduling.capacity import until
from dibs.scheduling.conditions import CONFIRMED, Answer, Cut, Reason
from dibs.scheduling.reservation import status, tenure
from dibs.scheduling.sets.member_summary import COUNTS, MemberSummary

MOST_NAMED = 5


class SetPhase(NamedTuple):
    reason: Reason
    message: str
    phase: Phase | None = None  # if it does not follow from the counts
    assembled: bool = False
    since: float = 0
    attempts: int = 0
    retry_at: float = 0
    may_preempt: bool = False
    too_big: bool = False
    domain: dict[str, str] | None = None
    task_domains: dict[str, dict[str, str]] | None = None
    idle_since: float = 0
    cut: Cut | None = None


def progress(summary: MemberSummary) -> str:
    """How far it has got, and what most of the other members say."""
    rsvset = summary.rsvset
    used = f", and {count} used" if (count := summary.count("used")) else ""
    held = f"{summary.count('available')} of {rsvset.replicas} members are held{used}"
    needs = f"; it needs {rsvset.min_available}" if summary.secured < rsvset.min_available else ""
    causes = Counter(member.message for member in summary.live if not member.ready)
    cause = next((text for text, _ in causes.most_common() if text), "")
    cause = cause or _first_to_give_way(summary)
    wait = max(
        filter(None, (each.status.reclaim_within for each in summary.live)), key=durations.parse, default=""
    )
    return ". ".join(filter(None, [held + needs, wait and status.lending_notice(wait), cause]))


def _first_to_give_way(summary: MemberSummary) -> str:
    end = until.of_set(summary.rsvset, summary.now)
    times = [member.held_until for member in summary.live if 0 < member.held_until < end]
    return f"{times.count(min(times))} of them only {tenure.notice(min(times))}" if times else ""


def expires_first(rsvset: sets.ReservationSet, now: float) -> str:
    window = rsvset.schedule.pending(now) if rsvset.schedule else None
    if not (window and rsvset.deadline and rsvset.deadline <= window.start):
        return ""
    ends, starts = instant(rsvset.deadline), instant(window.start)
    return f"It expires at {ends}, before its next window starts at {starts}"


def idle_skips(times: Times | None) -> str:
    """The warning about entries of `skip` that name no window, if there are any."""
    if not (times and (entries := times.idle_skips)):
        return ""
    more = f" and {len(entries) - MOST_NAMED} more" if entries[MOST_NAMED:] else ""
    return (
        f"spec.schedule.skip has {', '.join(entries[:MOST_NAMED])}{more}, when no window starts."
        f" Dates and times without an offset are read in {times.schedule.zone}"
    )


def _warnings(summary: MemberSummary, cut: Cut | None, now: float) -> dict[Reason, str]:
    rsvset = summary.rsvset
    fractions = (f"Task {task.name}: {task.member.fraction}" for task in rsvset.tasks if task.member.fraction)
    warned = (member for member in summary.live if member.warning == Reason.MAINTENANCE)
    down = (f"Member {member.name}: {member.condition(conditions.WARNING).message}" for member in warned)
    return {
        Reason.MAINTENANCE: min(down, default=""),
        Reason.EXTENSION_CUT: cut.message if cut else "",
        Reason.EXPIRES_FIRST: expires_first(rsvset, now),
        Reason.IDLE_SKIP: idle_skips(rsvset.times),
        Reason.FRACTION: next(fractions, ""),
        Reason.PRIORITY_CAPPED: summary.capped,
        Reason.UNSEEN_CONTROLLER: summary.gap,
    }


def _confirmed(rsvset: sets.ReservationSet, answer: Answer | None, now: float) -> list[Condition]:
    if answer and rsvset.schedule:
        return [answer.condition(rsvset, now)]
    last = rsvset.condition(CONFIRMED)
    return [last] if last.type and (rsvset.schedule or rsvset.spec_error) else []


def render(
    summary: MemberSummary, result: SetPhase, now: float, answer: Answer | None = None
) -> ReservationSetStatus:
    """Without an answer of the calendar, the last one stays."""
    rsvset = summary.rsvset
    first_free = conditions.timestamp(math.ceil(answer.first_free)) if answer else rsvset.status.first_free_at
    over = result.phase in ENDED or result.reason is Reason.UNINSTALLED
    unheld = {"available": 0, "pending": 0} if over or summary.between_windows else {}
    tasks: list[Json] = [
        {
            "name": each.task.name,
            **each.counts(),
            **unheld,
            "used_indexes": sets.spans(each.used - each.carried) or None,
        }
        for each in summary.tasks
    ]
    totals = {key: sum(task[key] for task in tasks) for key in COUNTS}
    usable = result.assembled and (totals["available"] or not rsvset.replicas)
    cause = result.reason, result.message
    assembly = ("Assembled", "Its members may take owners") if result.assembled else cause
    schedule = None if result.phase in ENDED else rsvset.schedule
    cut, window = result.cut, summary.window
    if cut and window:
        window = window._replace(end=min(window.end, cut.end))
    edited = answer or rsvset.condition(CONFIRMED)
    refused_edit = (edited.message or "") if edited.reason == Reason.EDIT_REFUSED else ""
    warnings = {Reason.EDIT_REFUSED: refused_edit, **_warnings(summary, cut, now)}
    in_use = None if rsvset.once else 0 if over else summary.in_use
    lent = [amounts.parse(m.status.lent) for m in summary.live if m.status.reclaim_within and not over]
    lending = sum(map(bool, lent)) if lent else None
    return ReservationSetStatus.of(
        {**totals, "in_use": in_use, "lending": lending, "min_available": rsvset.min_available},
        lent=amounts.render(amounts.total(lent)),
        observed_generation=rsvset.generation,
        phase=result.phase
        or (Phase.AVAILABLE if usable else Phase.WAITING if totals["available"] else Phase.PENDING),
        conditions=[
            conditions.condition(rsvset, "Assembled", result.assembled, *assembly, now),
            conditions.condition(rsvset, "Ready", result.reason is Reason.AVAILABLE, *cause, now),
            *conditions.warning(rsvset, {} if over else warnings, now),
            *_confirmed(rsvset, answer, now),
        ],
        tasks=tasks,
        selector=f"{SET}={rsvset.name}" + (f",{QUEUE}={rsvset.queue}" if rsvset.queue else ""),
        assembling_since=conditions.timestamp(result.since),
        failed_attempts=result.attempts,
        retry_at=conditions.timestamp(result.retry_at),
        may_preempt=result.may_preempt,
        too_big=result.too_big,
        topology_domain=result.domain,
        task_domains=result.task_domains or None,
        current_window=rsvset.status.current_window if rsvset.spec_error else _window(window),
        started=summary.window is not None and now >= summary.window.start,
        next_window=schedule and _window(schedule.starting_after(now), rsvset.deadline),
        expires_at=conditions.timestamp(cut.end if cut and not window else rsvset.deadline),
        place_in_line=rsvset.place.unspent(rsvset.confirmation is not None),
        idle_since=conditions.timestamp(result.idle_since),
        first_free_at=schedule and first_free,
        confirmed_until=schedule and conditions.timestamp(rsvset.confirmed_until),
    )


def decisions(status: ReservationSetStatus) -> object:
    """A status without its counts and messages."""
    rest = status.model_dump(
        exclude={"available", "pending", "used", "failed", "in_use", "lent", "lending", "tasks", "conditions"}
    )
    return rest, [(each.type, each.status, each.reason) for each in status.conditions or ()]


def _window(window: Window | None, deadline: float | None = None) -> Json | None:
    """Nothing, for a window that the set does not live to see."""
    if window is None or (deadline and deadline <= window.start):
        return None
    return {"start": instant(window.start), "end": instant(window.end)}
