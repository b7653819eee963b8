"""Judges the start of each confirmed window once: on time, late, or never assembled.

A window is due at its start, or at its confirmation if it had begun by then, and is assembled once
minAvailable members are held or used. It counts on the day on which its outcome is known, under the first
delay that applies, or as never if it ends, or is deleted or moved while late. One that is withdrawn before it
is late does not count, nor one that was due before the first leader that counts starts. One that is open
during a restore assembles again, and counts again.

The counts are stored with a note of which windows they include. So a new leader counts no window twice, and
does count those that were missed while no replica led. If a leader is killed in the 2 s before it stores a
start, the next judges that window by its status: as never if it is over by then, and not at all if it is
deleted.
"""

import math
from typing import NamedTuple

from dibs.api.reservation import Phase
from dibs.model import Cache, ReservationSet
from dibs.model.accounting.records import ON_TIME_SECONDS, Account, Progress, Starts
from dibs.model.custom_resource import seconds
from dibs.model.schedules import Window
from dibs.scheduling.accounting import shares

# A status is dated before it is written, so it can arrive this much later.
SETTLE_SECONDS = 300


class Awaited(NamedTuple):
    account: Account
    window: Window
    due: float  # the start, or the confirmation of a window that had begun by then
    claimed: bool  # False beyond what a maxAdvance has let the schedule claim


class Verdicts(NamedTuple):
    starts: list[tuple[Account, Starts]]
    look_at: float  # when time alone may bring the next verdict


class Judge:
    """Notes each verdict in `progress`, which is stored with the counts. A new leader goes on from there."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache, self._progress = cache, progress
        self._overdue: dict[str, Awaited] = {}  # by the uid of the set

    def update(self, uid: str, now: float) -> Verdicts:
        """Judge those windows of one set that have assembled or are over since the last call."""
        rsvset, counted = self._cache.sets.get(uid), self._progress.counted
        starts, look_at = list[tuple[Account, Starts]](), math.inf
        awaited = self._next_window(rsvset) if rsvset else None
        if overdue := self._overdue.pop(uid, None):
            if awaited and awaited.window.start == overdue.window.start:
                awaited = awaited._replace(due=overdue.due)  # An edit does not make up for the wait so far.
            else:
                starts += _given_up(overdue, now)
        while rsvset and awaited:
            if now < awaited.due:
                look_at = awaited.due
                break
            if (assembled_at := _assembled_at(rsvset, awaited.window)) is not None:
                starts += [(awaited.account, Starts.after(assembled_at - awaited.due))] * awaited.claimed
            elif rsvset.live and now < awaited.window.end:
                self._overdue[uid], look_at = awaited, awaited.window.end
                break
            else:
                starts += _given_up(awaited, rsvset.ended_at if rsvset.ended else now)
            counted[uid] = math.ceil(awaited.due)
            awaited = self._next_window(rsvset)
        return Verdicts(starts, look_at)

    def forget_ended(self, now: float) -> None:
        """Keep the record small. Call this only once `update` has seen every change of a set."""
        counted, sets = self._progress.counted, self._cache.sets
        self._progress.ended = max(self._progress.ended, now - SETTLE_SECONDS)
        for uid in [uid for uid in counted if uid not in sets or self._is_history(sets[uid])]:
            del counted[uid]

    def _is_history(self, rsvset: ReservationSet) -> bool:
        """Whether the set has ended for good, and is counted. One that has Succeeded can be extended."""
        return rsvset.phase in (Phase.EXPIRED, Phase.FAILED) and rsvset.ended_at < self._progress.ended

    def _next_window(self, rsvset: ReservationSet) -> Awaited | None:
        """The set's first window that has no verdict."""
        stored, schedule, began = rsvset.confirmation, rsvset.schedule, self._progress.began
        if not (stored and schedule) or self._is_history(rsvset):
            return None
        # A set that is restored from a backup is younger than its confirmation.
        confirmed = max(stored.asked_at or stored.since, rsvset.created)
        after = max(confirmed - schedule.duration, began if confirmed < began else 0)
        window = schedule.starting_after(max(after, self._progress.counted.get(rsvset.uid, 0)))
        deadline = rsvset.deadline or math.inf
        if window is None or deadline <= max(window.start, confirmed):
            return None
        if rsvset.ended and rsvset.phase != Phase.SUCCEEDED and rsvset.ended_at < window.start:
            return None
        window = window._replace(end=min(window.end, deadline))
        claimed = not stored.lapsed and window.start < (stored.until or math.inf)
        return Awaited(shares.account_of_set(rsvset), window, max(window.start, confirmed), claimed)


def _assembled_at(rsvset: ReservationSet, window: Window) -> float | None:
    """Since when the status shows at least minAvailable members for this window. None if it does not."""
    if rsvset.phase == Phase.SUCCEEDED:
        return rsvset.ended_at
    status, shown = rsvset.status, rsvset.status.current_window
    if not (rsvset.assembled and shown and seconds(shown.start) <= window.start < seconds(shown.end)):
        return None
    # Assembled stays True for a set that has lost members since.
    if (status.available or 0) + (status.used or 0) < rsvset.min_available:
        return None
    passed = (said for said in map(rsvset.condition, ("Assembled", "Ready")) if said.status == "True")
    return max(seconds(said.last_transition_time) for said in passed)


def _given_up(awaited: Awaited, at: float) -> list[tuple[Account, Starts]]:
    """The verdict on a window that ended unassembled. One that was withdrawn before it was late has none."""
    was_late = at > awaited.due + ON_TIME_SECONDS or at >= awaited.window.end
    return [(awaited.account, Starts(never=1))] if awaited.claimed and was_late else []
