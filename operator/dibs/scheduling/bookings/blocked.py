"""The condition Blocked: what may keep a confirmed booking from its room in its next window."""

from dibs.model import Cache, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.model.schedules import Span, Window
from dibs.scheduling.calendar import answers
from dibs.scheduling.capacity import room, until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.drain import eviction

# Whatever happens, dibs looks so many times in the time that is left, but within these bounds.
LOOKS_UNTIL_START, LOOK_SECONDS = 20, (2, 300)


def next_look(rsvset: ReservationSet, window: Window, now: float) -> float:
    """When to look again at what is in the window's way, although no event has come."""
    wait = min(max(abs(window.start - now) / LOOKS_UNTIL_START, LOOK_SECONDS[0]), LOOK_SECONDS[1])
    return window.end if rsvset.is_whole_in(window) else min(now + wait, window.end)


def warning(cache: Cache, rsvset: ReservationSet, now: float) -> tuple[Reason, str] | None:
    entry = cache.calendar.entries.get(rsvset.uid)
    if not (entry and rsvset.live and (window := entry.next_window(now))) or rsvset.is_whole_in(window):
        return None
    if (waiting := rsvset.waiting) and waiting.count:
        return Reason.PODS_IN_THE_WAY, f"It {answers.waits_for(rsvset, waiting)}"
    if entry.lost or eviction.evict_mode(cache, rsvset.queue) == "Any":
        return None
    span = max(window.start - entry.times.schedule.lead, now), window.end
    if _follows_keep(cache, room.Room(cache, rsvset.uid, room.stands), entry, span, now):
        return (
            Reason.MAY_OVERSTAY,
            "An earlier window on its nodes has atEnd: Keep, so its owners may stay on",
        )
    return None


def _follows_keep(cache: Cache, view: room.Room, entry: calendar.Entry, span: Span, now: float) -> bool:
    rooms, entries = room.rooms(cache), cache.calendar.entries

    def carries_over(key: str) -> bool:
        is_own_team = entry.namespace and entries[key].namespace == entry.namespace
        return bool(is_own_team and entries[key].times.spans(span[0] - 1, span[0]))

    for name, needs in entry.on_nodes.items():
        earlier = {use.key: use.amount for use in view.booked(name, now, span[0]) if use.end <= span[0]}
        keeping = (key for key in earlier if not until.evicts(cache, key, entries[key].queue))
        kept = [earlier[key] for key in keeping if not carries_over(key)]
        if kept and not room.how_many(rooms.get(name, {}), amounts.total(kept), needs):
            return True
    return False
