"""Starting the workload that a Booking names: once for each window, and only when its room is held.

Pods that come then find the room, so the webhook routes them there and protects them. Earlier ones would not.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from dibs.api import Json, names, suspension
from dibs.api.booking import BookingStatus
from dibs.model import Booking, Cache, pods
from dibs.model.custom_resource import instant, seconds
from dibs.model.schedules import Window
from dibs.scheduling import conditions
from dibs.scheduling.conditions import STARTED, Reason

RESUMED, RUNNING = "resumed", "running"


class Outcome(NamedTuple):
    """The condition Started."""

    reason: Reason
    message: str


class State(Enum):
    """Of a workload whose start is yet to come."""

    SUSPENDED = auto()
    NOT_SUSPENDED = auto()
    FINISHED = auto()
    MISSING = auto()

    @classmethod
    def of(cls, workload: Json | None) -> "State":
        if workload is None:
            return cls.MISSING
        if suspension.has_finished(workload):
            return cls.FINISHED
        return cls.SUSPENDED if suspension.is_suspended(workload) else cls.NOT_SUSPENDED


PROMISES = {
    State.SUSPENDED: "dibs starts {title} {when}",
    State.NOT_SUSPENDED: "{title} is not suspended, so it does not wait for the booking, and may be"
    " preempted. If you delete it and apply it again, dibs starts it {when}",
    State.FINISHED: "{title} has finished. If you delete it and apply it again, dibs starts it {when}",
    State.MISSING: "{title} does not exist. If you apply it, dibs starts it {when}",
}


@dataclass(frozen=True)
class Start:
    """One patch resumes the workload and marks it, so no kill or later suspension makes dibs do it twice."""

    patch: Json


class Mark(NamedTuple):
    """The annotation dibs.dev/started on a workload."""

    window_start: float
    how: str  # RESUMED, or RUNNING if it was not suspended

    def text(self, workload: Json) -> str:
        return f"{instant(self.window_start)} {self.how} {workload['metadata']['uid']}"

    @classmethod
    def on(cls, workload: Json) -> "Mark":
        """The uid makes the mark void on a copy."""
        meta = workload["metadata"]
        match (meta.get("annotations") or {}).get(names.STARTED, "").split():
            case [start, how, uid] if uid == meta["uid"]:
                return cls(pods.timestamp(start), how)
        return cls(0, "")


def next_window(cache: Cache, booking: Booking, now: float) -> Window | None:
    """The present or next one of what is confirmed, or else of what is asked for."""
    times = (cache.sets.of_booking.get(booking.uid) or booking).times
    return times.window(now) if times and booking.live else None


def open_window(cache: Cache, booking: Booking, now: float) -> Window | None:
    """The window that has begun, if the workload's pods can join it."""
    rsvset, window = cache.sets.of_booking.get(booking.uid), next_window(cache, booking, now)
    if not (rsvset and rsvset.live and rsvset.ready and window and window.start <= now):
        return None
    named = booking.workload
    if not named or rsvset.starts_workload != f"{named.kind}/{named.name}":
        return None  # The edit that names it is not confirmed, so the room is for another workload.
    held_for = rsvset.status.current_window
    return window if held_for and seconds(held_for.start) <= now < seconds(held_for.end) else None


def next_look(cache: Cache, booking: Booking, now: float) -> float:
    window = next_window(cache, booking, now)
    return math.inf if window is None else window.start if now < window.start else window.end


def while_closed(cache: Cache, booking: Booking, now: float) -> Outcome | None:
    """For a live Booking with no open window. None if what was last said stands."""
    if (window := next_window(cache, booking, now)) is None:
        return None
    said = booking.condition(STARTED)
    is_settled = said.reason and not promises_a_start(booking)
    if now >= window.start and is_settled and seconds(said.last_probe_time) >= window.start:
        return None
    return promise(booking, window, _known_state(cache, booking), now)


def _known_state(cache: Cache, booking: Booking) -> State:
    """dibs hears of no change to a workload that is no Job, so that passes for one that waits."""
    named = booking.workload
    if not named or (named.api_version, named.kind) != ("batch/v1", "Job"):
        return State.SUSPENDED
    if (job := cache.jobs.get(f"{booking.namespace}/{named.name}")) is None:
        return State.MISSING
    return State.FINISHED if job.finished else State.SUSPENDED if job.suspended else State.NOT_SUSPENDED


def promise(booking: Booking, window: Window, state: State, now: float) -> Outcome:
    if now < window.start:
        reason, when = Reason.SCHEDULED, f"at {instant(window.start)}, if it has its room"
    else:
        reason, when = Reason.WAITING_FOR_ROOM, "as soon as its room is held"
    return Outcome(reason, PROMISES[state].format(title=booking.workload_title, when=when))


def while_open(booking: Booking, window: Window, workload: Json | None) -> Start | Outcome:
    title = booking.workload_title
    if workload is None or "deletionTimestamp" in workload["metadata"]:
        return Outcome(Reason.NO_WORKLOAD, f"{title} does not exist")
    if cause := suspension.obstacle(workload):
        return Outcome(Reason.NOT_STARTABLE, f"dibs does not start {title}, as {cause}")
    if (mark := Mark.on(workload)).window_start >= math.floor(window.start):
        return _after(booking, mark, workload)
    if suspension.has_finished(workload):
        return Outcome(Reason.FINISHED_BEFORE, f"{title} had finished already: delete it and apply it again")
    suspended = suspension.is_suspended(workload)
    mark = Mark(window.start, RESUMED if suspended else RUNNING)
    version = workload["metadata"]["resourceVersion"]
    metadata = {"resourceVersion": version, "annotations": {names.STARTED: mark.text(workload)}}
    return Start({"metadata": metadata, **(suspension.patch(workload, False) if suspended else {})})


def _after(booking: Booking, mark: Mark, workload: Json) -> Outcome:
    title, window = booking.workload_title, f"the window from {instant(mark.window_start)}"
    if suspension.is_suspended(workload):
        return Outcome(
            Reason.SUSPENDED_AGAIN, f"{title} was suspended during {window}, and dibs leaves it so"
        )
    if mark.how == RESUMED:
        return Outcome(Reason.RESUMED, f"dibs started {title} in {window}")
    return Outcome(Reason.NOT_SUSPENDED, f"{title} was not suspended, so it needed no start in {window}")


def promises_a_start(booking: Booking) -> bool:
    return booking.condition(STARTED).reason in (Reason.SCHEDULED, Reason.WAITING_FOR_ROOM)


def last_word(booking: Booking, workload: Json | None) -> Outcome:
    """A kill can have come between the start and its report."""
    last = booking.status.window
    if workload and last and (mark := Mark.on(workload)).window_start == seconds(last.start):
        return _after(booking, mark, workload)
    return Outcome(Reason.NEVER_STARTED, f"It ended before dibs could start {booking.workload_title}")


def refused(booking: Booking, cause: str) -> Outcome:
    return Outcome(Reason.START_REFUSED, f"dibs cannot start {booking.workload_title}: {cause}")


def render(booking: Booking, outcome: Outcome, now: float) -> BookingStatus:
    started = outcome.reason in (Reason.RESUMED, Reason.NOT_SUSPENDED)
    others = [said for said in booking.status.conditions or () if said.type != STARTED]
    said = conditions.condition(booking, STARTED, started, *outcome, now)
    return booking.status.model_copy(update={"conditions": [*others, said]})


def awaited_by(cache: Cache, workload: Json, now: float) -> tuple[Booking, Window] | None:
    """The booking for which a workload that is being created must wait, and its window."""
    if suspension.obstacle(workload) or suspension.is_suspended(workload):
        return None
    meta, group = workload["metadata"], workload["apiVersion"].partition("/")[0]
    naming = cache.bookings.by_workload[group, workload["kind"], meta["namespace"], meta.get("name", "")]
    if any(open_window(cache, booking, now) for booking in naming.values()):
        return None
    placed = (booking for booking in naming.values() if not booking.refused)
    coming = [(booking, window) for booking in placed if (window := next_window(cache, booking, now))]
    return min(coming, key=lambda pair: pair[1], default=None)
