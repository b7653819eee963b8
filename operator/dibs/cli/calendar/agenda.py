"""The report of `dibs calendar`: each window between two times, the maintenance, and what is free."""

from collections.abc import Iterable
from itertools import islice, pairwise, takewhile

from dibs.api import Json, names
from dibs.cli import bookings
from dibs.model import Amounts, Booking, Cache, CustomResource, ReservationSet, amounts
from dibs.model.bookings.holders import Holders
from dibs.model.bookings.outlook import Outlook
from dibs.model.custom_resource import instant, seconds
from dibs.model.schedules import MOST_WINDOWS, Times, Window
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Reason

# The reason of a window after `status.confirmedUntil`, unless it is the one that is lost.
NOT_YET = "NotYet"


def report(cache: Cache, outlook: Outlook | None, start: int, end: int, only_namespace: str = "") -> Json:
    label = outlook.model_label if outlook else names.GPU_MODEL_LABEL
    found = [
        window for each in cache.bookings.values() for window in _of_booking(cache, each, label, start, end)
    ]
    for uid, entry in cache.calendar.entries.items():
        if not (rsvset := cache.sets[uid]).booking:
            windows = _windows(entry.times, start, end)
            found += _listed(rsvset, entry.queue, entry.total, rsvset.gpu_model(label), entry.times, windows)
    holders = outlook.holders if outlook and only_namespace else None
    listed = {window["uid"] for window in found}
    return {
        "from": instant(start),
        "to": instant(end),
        "onlyNamespace": only_namespace,
        "windows": _in_order(found),
        "others": _others(holders, only_namespace, start, end) if holders else [],
        "othersKnownUntil": instant(holders.until) if holders and holders.until else None,
        "maintenance": _maintenance(cache, start, end),
        "skipped": _skipped(cache, start, end),
        "ended": [window for window in _ended(cache, start, end) if window["uid"] not in listed],
        **(_amounts(outlook, start, end) if outlook else {"capacity": {}, "down": [], "free": []}),
        "freeKnownUntil": instant(outlook.until) if outlook and outlook.until else None,
        "onlyModel": "",
        "modelLabel": label,
        "models": [
            {"model": model, **_amounts(part, start, end)}
            for model, part in sorted(outlook.models.items() if outlook else ())
        ],
    }


def of_model(whole: Json, model: str) -> Json:
    """The report with only the nodes of this model, and the windows that name it."""
    parts = [part for part in whole["models"] if part["model"] == model]
    return {
        **whole,
        **{key: parts[0][key] for key in ("capacity", "down", "free")},
        **{key: [each for each in whole[key] if each["model"] == model] for key in ("windows", "others")},
        "onlyModel": model,
        "models": parts,
    }


def warnings(found: Json) -> list[str]:
    until = found["othersKnownUntil"]
    is_cut = until and until < min(found["to"], found["freeKnownUntil"] or found["to"])
    return [f"other teams' slots are listed only if they start before {until}"] if is_cut else []


def _in_order(windows: Iterable[Json]) -> list[Json]:
    return sorted(windows, key=lambda window: (window["start"], window["namespace"], window["name"]))


def _amounts(outlook: Outlook, start: int, end: int) -> Json:
    return {
        "capacity": amounts.render(outlook.capacity),
        "down": _steps(outlook.down, start, end) if outlook.down else [],
        "free": _free(outlook, start, end),
    }


def _others(holders: Holders, own_namespace: str, start: int, end: int) -> list[Json]:
    """The slots that other teams' queues show, with the keys of a window."""
    return _in_order(
        {
            "kind": Booking.KIND,
            "namespace": holder.namespace,
            "name": holder.name,
            "uid": holder.uid,
            "queue": "",
            "confirmed": not holder.tentative,
            "tentative": holder.tentative,
            "reason": (Reason.TENTATIVE if holder.tentative else Reason.CONFIRMED).value,
            "recurs": holder.recurs,
            "start": instant(begins),
            "end": instant(ends),
            "resources": amounts.render(holder.amount),
            "model": holder.model,
        }
        for holder in holders.bookings
        if holder.namespace != own_namespace
        for begins, ends in holder.windows
        if begins < end and ends > start
    )


def _maintenance(cache: Cache, start: int, end: int) -> list[Json]:
    listed = [
        {
            "name": maintenance.name,
            "uid": maintenance.uid,
            "recurs": times.recurs,
            "start": instant(window.start),
            "end": instant(window.end),
            "nodeCount": maintenance.status.node_count or 0,
            "nodes": maintenance.status.nodes or [],
        }
        for maintenance in cache.maintenance.values()
        if (times := maintenance.times)
        for window in _windows(times, start, end)
    ]
    return sorted(listed, key=lambda window: (window["start"], window["name"]))


def _skipped(cache: Cache, start: int, end: int) -> list[Json]:
    """The windows that schedules leave out. A calendar program may have them from an earlier import."""
    scheduled: list[tuple[CustomResource, Times | None]] = [
        *((rsvset, rsvset.times) for rsvset in cache.sets.values() if rsvset.live and not rsvset.booking),
        *((maintenance, maintenance.times) for maintenance in cache.maintenance.values()),
    ]
    for booking in cache.bookings.values():
        if booking.live and (standing := bookings.in_force(booking)):
            scheduled.append((booking, standing.times))
    return _void(
        (about, times, window)
        for about, times in scheduled
        if times
        for window in islice(times.skipped(start, end), MOST_WINDOWS)
    )


def _ended(cache: Cache, start: int, end: int) -> list[Json]:
    """The windows that would be left, had their booking or set not ended early or begun to be deleted."""
    scheduled: list[tuple[CustomResource, Times | None]] = [
        *((each, each.times) for each in cache.sets.values() if not (each.live or each.booking)),
        *(
            (each, (bookings.in_force(each) or each).times)
            for each in cache.bookings.values()
            if not each.live
        ),
    ]
    return _void(
        (about, times, window)
        for about, times in scheduled
        if times
        for window in _windows(times, start, end)
    )


def _void(windows: Iterable[tuple[CustomResource, Times, Window]]) -> list[Json]:
    listed = [
        {
            "kind": about.KIND,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
            "recurs": times.recurs,
            "start": instant(window.start),
            "end": instant(window.end),
        }
        for about, times, window in windows
    ]
    return _in_order(listed)


def _of_booking(cache: Cache, booking: Booking, label: str, start: int, end: int) -> list[Json]:
    rsvset, standing = cache.sets.of_booking.get(booking.uid), bookings.in_force(booking)
    times = standing.times if standing else booking.times
    if rsvset and (entry := cache.calendar.entries.get(rsvset.uid)):
        times, total, windows = entry.times, entry.total, _windows(entry.times, start, end)
    elif not booking.live:
        return []
    elif not (standing and times):  # The status has only one window of what stands.
        stated, total = bookings.window(booking), bookings.total(booking, cache)
        windows = [stated] if stated and stated.start < end and stated.end > start else []
    else:
        total, windows = bookings.total(booking, cache), _windows(times, start, end)
    model = bookings.gpu_model(booking, label) if windows else ""
    return _listed(booking, booking.status.queue or "", total, model, times, windows)


def _windows(times: Times, start: int, end: int) -> list[Window]:
    return list(islice(takewhile(lambda window: window.start < end, times.windows(start)), MOST_WINDOWS))


def _answer(about: Booking | ReservationSet, times: Times | None, window: Window) -> tuple[bool, str]:
    """Whether this one window has a place in the calendar, and the reason."""
    reason, until = about.condition(conditions.CONFIRMED).reason or "", seconds(about.status.confirmed_until)
    if not (until and bookings.has_place(about)):
        return bookings.has_place(about), reason
    if window.end <= until:
        return True, Reason.CONFIRMED.value if reason == Reason.WINDOW_LOST else reason
    is_lost = bookings.has_lost_a_window(about) and times and window == times.window(until)
    return False, Reason.WINDOW_LOST.value if is_lost else NOT_YET


def _listed(
    about: Booking | ReservationSet,
    queue: str,
    total: Amounts,
    model: str,
    times: Times | None,
    windows: list[Window],
) -> list[Json]:
    confirmed, tentative = bookings.confirmed(about), bookings.tentative(about)
    resources = amounts.render(bookings.without_pods(total))
    return [
        {
            "kind": about.KIND,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
            "queue": queue,
            "confirmed": has_place and confirmed,
            "tentative": has_place and tentative,
            "reason": reason,
            "recurs": bool(times and times.recurs),
            "start": instant(window.start),
            "end": instant(window.end),
            "resources": resources,
            "model": model,
        }
        for window in windows
        for has_place, reason in [_answer(about, times, window)]
    ]


def _free(outlook: Outlook, start: int, end: int) -> list[Json]:
    """What is not booked, and its two parts: the firm one, and the one on which pods stay."""
    firm = outlook.firm or outlook
    starts = sorted({time for part in (outlook, firm) for time, _ in part.between(start, end)})
    rows = []
    for time, until in pairwise([*starts, min(end, outlook.until or end)]):
        free, sure = (part.named(part.between(time, until)[0][1]) for part in (outlook, firm))
        sure = {name: min(value, sure[name]) for name, value in free.items()}
        parts = {
            "resources": free,
            "firm": sure,
            "tentative": {name: free[name] - sure[name] for name in free},
        }
        rendered = {key: amounts.render(part) for key, part in parts.items()}
        rows.append({"start": instant(time), "end": instant(until), **rendered})
    return rows


def _steps(outlook: Outlook, start: int, end: int) -> list[Json]:
    steps = outlook.between(start, end)
    ends = [*(time for time, _ in steps[1:]), min(end, outlook.until or end)]
    return [
        {
            "start": instant(time),
            "end": instant(until),
            "resources": amounts.render(outlook.named(free)),
        }
        for (time, free), until in zip(steps, ends, strict=False)
    ]
