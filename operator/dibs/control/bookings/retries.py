"""Which refused requests the calendar decides again, as room comes or goes and as time passes.

A Booking that was never confirmed holds nothing. If room comes up, a tentative window gets it first, and then
the oldest request that fits, even for the rest of a window that has begun. A refusal is decided again only
when something that it depends on changes or its time comes, so its message has the figures of the last
decision. Ordinary pods cause a no only by keeping a firm window from moving aside, and that no is decided
again within 5 minutes of their leaving.
"""

import math
from collections.abc import Collection

from dibs.model import Cache
from dibs.model.bookings.calendar import Refusal
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span, Times

# Pods may keep other windows from making room. As they leave, such requests are tried at most this often.
PODS_SECONDS = 300


class Retries:
    """Changes add up here between two decisions, which bounds the passes over all refusals."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._refusals = cache, cache.calendar.refusals
        self._freed: Span | None = None  # around all room that has come up
        self._taken: Span | None = None  # around all room that has gone
        self._changed: dict[str, set[str] | None] = {}  # by namespace, or "": the reasons to retry, or all
        self.round = 0  # counts releases of room, so that refused requests are retried before newer ones
        self._retry_at = math.inf
        self._has_pod_left, self._pods_at = False, 0.0

    @property
    def next_time(self) -> float:
        return min(self._retry_at, self._pods_at if self._has_pod_left else math.inf)

    def note_pod_left(self) -> bool:
        """Return whether that is news which may help a request."""
        is_news = bool(self._refusals) and not self._has_pod_left
        self._has_pod_left |= is_news
        return is_news

    def note_freed(self, start: float, end: float) -> None:
        self._begin_round()
        self._freed = _around(self._freed, start, end)

    def note_taken(self, start: float, end: float) -> None:
        self._taken = _around(self._taken, start, end)

    def note_changed(self, namespace: str, reasons: Collection[str] | None) -> None:
        self._begin_round()
        known = self._changed.get(namespace, set())
        self._changed[namespace] = None if known is None or reasons is None else {*known, *reasons}

    def note_time(self, time: float) -> None:
        self._retry_at = min(self._retry_at, time)

    def _begin_round(self) -> None:
        self.round += self._freed is None and not self._changed

    @property
    def may_have_more_room(self) -> bool:
        """Whether anything has happened since the last call of `due` that may help any namespace."""
        return self._freed is not None or "" in self._changed

    def due(self, now: float) -> tuple[list[str], list[str]]:
        """Return the requests that may well get a yes now, and those for which a new answer can wait."""
        refusals, requests, unhurried = self._refusals, list[str](), list[str]()
        freed, changed, self._freed, self._changed = self._freed, self._changed, None, {}
        for namespace, reasons in changed.items():
            askers = self._askers_in(namespace) if namespace else refusals
            refused = (uid for uid in askers if uid in refusals)
            requests += (uid for uid in refused if not reasons or refusals[uid].reason in reasons)
        if freed:
            contested = [uid for uid, no in refusals.items() if no.contested]
            requests += (uid for uid in contested if self.wants(uid, *freed))
            unhurried += (uid for uid in contested if self._may_fit_sooner(uid, freed[0]))
        if self._has_pod_left and now >= self._pods_at:
            self._has_pod_left, self._pods_at = False, now + PODS_SECONDS
            unhurried += (uid for uid, no in refusals.items() if no.reach)
        if now >= self._retry_at:
            later = (no.retry_at for no in refusals.values() if no.retry_at > now)
            self._retry_at = min(later, default=math.inf)
            self.round += 1
            requests += (uid for uid, no in refusals.items() if no.retry_at <= now)
        return requests, unhurried

    def stale_offers(self) -> list[str]:
        """Return the refusals whose firstFreeAt counts on room that has gone since the last call."""
        taken, self._taken = self._taken, None
        return [uid for uid, no in self._refusals.items() if self._offers(uid, no, *taken)] if taken else []

    def wants(self, uid: str, start: float, end: float) -> bool:
        """Whether room between these times may help a refused request."""
        times = self._times(uid)
        if not (times and not times.recurs and (span := times.only)):
            return True
        first, last = _around(self._refusals[uid].reach, *span)
        return first < end and start < last

    def _askers_in(self, namespace: str) -> list[str]:
        bookings, sets = self._cache.bookings.in_namespace[namespace], self._cache.sets.of_booking
        return [*bookings, *(sets[uid].uid for uid in bookings if uid in sets)]

    def _times(self, uid: str) -> Times | None:
        rsvset = self._cache.sets.get(uid)
        asker = self._cache.bookings.get(uid) or (rsvset and (rsvset.edit or rsvset))
        return asker.times if asker else None

    def _may_fit_sooner(self, uid: str, start: float) -> bool:
        """Whether room from this time on lies after the refused window, and before the end of the offer."""
        times = self._times(uid)
        if not (times and (span := times.only)) or times.recurs:
            return False
        return span[1] <= start < (self._refusals[uid].first_free or LATEST) + times.schedule.duration

    def _offers(self, uid: str, no: Refusal, start: float, end: float) -> bool:
        if not (no.first_free and (times := self._times(uid))):
            return False
        last = LATEST if times.recurs else no.first_free + times.schedule.duration
        return start < last and no.first_free - times.schedule.lead < end


def _around(span: Span | None, start: float, end: float) -> Span:
    return (min(span[0], start), max(span[1], end)) if span else (start, end)
