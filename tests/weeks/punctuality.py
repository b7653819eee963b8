"""The oracle's rule that a window which was confirmed in its lead time starts on time."""

import math
from collections import defaultdict

from tests.fake.api_server import is_ready, is_under, stamp
from tests.weeks import room, windows
from tests.weeks.conditions import condition, has_place, is_confirmed
from tests.weeks.evictions import LEAVE_BY
from tests.weeks.room import title
from tests.weeks.rules import annotations_of, name_of

ON_TIME = 5
# dibs has so long to change its answer after a change from outside.
REACTION = 1


class Punctuality:
    def __init__(self, server, oracle):
        self._server, self._oracle = server, oracle
        self._confirmed = defaultdict(list)  # by uid and generation: each start and end of Confirmed=True
        self._expected = {}  # by uid, generation and start: the pods that were submitted for the window
        self._outages = []
        self._excused_at = -math.inf
        server.watchers.append(self._watch)

    def expect(self, booking, window, pods):
        self._expected[*_version(booking), window[0]] = [pod["metadata"]["uid"] for pod in pods]

    def note_outage(self, seconds):
        """dibs or kube-scheduler is away from now on, which may make a window later by as much."""
        self._outages.append((self._server.clock(), seconds))

    def deadline(self, start, lead_start):
        deadline = start + ON_TIME
        for at, seconds in self._outages:
            deadline += seconds * (lead_start < at + seconds and at < deadline)
        return deadline

    def confirmed_since(self, booking):
        spans = self._confirmed[_version(booking)]
        return spans[-1][0] if spans else self._server.clock()

    def check(self, booking, start):
        """Call this at the window's `deadline`."""
        oracle, window = self._oracle, self._oracle.open_window(booking)
        if not (has_place(booking) and window and window[0] == start):
            return
        lead_start = self._lead_start(booking, start)
        spans = self._confirmed[_version(booking)]
        promised_at = next(
            (max(begin, lead_start) for begin, end in spans if begin < start and end > lead_start), None
        )
        if promised_at is None:
            oracle.counts["windows that were not confirmed in their lead time"] += 1
        elif self._excused_at > promised_at - REACTION:
            oracle.counts["windows after a node failed, or a victim recovered"] += 1
        elif lack := oracle.shortfall(booking) or self._not_running(booking, start):
            said = "; ".join(condition(booking, kind).get("message", "") for kind in ("Confirmed", "Ready"))
            oracle.fail("late", f"{title(booking)} was confirmed at {stamp(promised_at)}, and {lack}: {said}")
        else:
            oracle.counts["windows on time"] += 1
            oracle.counts["windows on time, with pods"] += (*_version(booking), start) in self._expected

    def _lead_start(self, booking, start):
        """A lead time is shortened to begin as the same team's window before it ends."""
        team, period = booking["metadata"]["namespace"], [(start - 2 * windows.DAY, start)]
        own = (raw for raw in self._server.all("bookings") if raw["metadata"]["namespace"] == team)
        ends = [end for raw in own for _, end in windows.windows(raw, period) if end <= start]
        return max([start - windows.lead_time(self._oracle.promised(booking)), *ends])

    def _not_running(self, booking, start):
        uids = self._expected.get((*_version(booking), start), ())
        pods = {pod["metadata"]["uid"]: pod for pod in self._server.all("pods")}
        waiting = [pods[uid] for uid in uids if uid in pods and pods[uid]["status"]["phase"] != "Running"]
        return waiting and f"{name_of(waiting[0])} waits ({condition(waiting[0], 'PodScheduled')})"

    def _watch(self, plural, old, new):
        now = self._server.clock()
        if (plural == "nodes" and old and (not new or room.is_troubled(new))) or (
            plural == "pods" and old and new and self._comes_under_a_budget(old, new)
        ):
            self._excused_at = now
        elif plural == "bookings":
            was, stays = (raw and is_confirmed(raw) and _version(raw) for raw in (old, new))
            if was and was != stays:
                self._confirmed[was][-1][1] = now
            if stays and was != stays:
                self._confirmed[stays].append([now, math.inf])

    def _comes_under_a_budget(self, old, new):
        """Whether a pod that has notice has started or become ready, so that its budget may now keep it."""
        before, after = ((raw["status"]["phase"], is_ready(raw)) for raw in (old, new))
        if before == after or LEAVE_BY not in annotations_of(new):
            return False
        return any(is_under(budget, new) for budget in self._server.all("poddisruptionbudgets"))


def _version(booking):
    return booking["metadata"]["uid"], booking.get("status", {}).get("confirmedGeneration")
