"""What can be done to a booking, for the commands and for the page. Each returns what to say."""

import time
from datetime import tzinfo
from typing import NamedTuple

from dibs.api import Json
from dibs.cli import bookings, targets, times
from dibs.cli.book import repeating, view
from dibs.cli.book.asking import Answer
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.maintain import steps as maintenance
from dibs.cli.manage import aftermath, changes, editing
from dibs.cli.manage.editing import Edited, Target
from dibs.model.bookings import records
from dibs.scheduling import conditions
from dibs.scheduling.calendar import answers


class Done(NamedTuple):
    stored: Json  # the Booking as it is left, or as it last was
    headline: str
    lines: list[str]


class Changed(NamedTuple):
    edited: Edited
    headline: str
    lines: list[str]


async def extend(cluster: Connection, target: Target, by: int, zone: tzinfo | None) -> Changed:
    before = await editing.read(cluster, target)
    patch = changes.extended(before.booking, before.raw["spec"], by, time.time())
    return _changed("extended", before, await editing.edit(cluster, before, patch, target.patience), zone)


async def move(
    cluster: Connection, target: Target, start: float, length: int | None, zone: tzinfo | None
) -> Changed:
    before = await editing.read(cluster, target)
    patch = changes.moved(before.booking, start, length, time.time())
    changed = _changed("moved", before, await editing.edit(cluster, before, patch, target.patience), zone)
    late = view.lateness(changed.edited.answer.booking, zone) if changed.edited.fits else []
    return changed._replace(lines=[*late, *changed.lines])


async def skip(cluster: Connection, target: Target, at: float | None, zone: tzinfo | None) -> Done:
    before, now = await editing.read(cluster, target), time.time()
    window = changes.to_skip(before.booking, at, now, zone)
    patch = changes.skipped(before.booking, before.raw["spec"], window, now)
    headline = f"booking/{target.name} skips its window of {times.shown(window.start, zone)}"
    is_present = before.booking.times is not None and before.booking.times.schedule.current(now) == window
    return await _give_up(cluster, target, before, patch, headline, is_present, zone)


async def end(cluster: Connection, target: Target, zone: tzinfo | None) -> Done:
    before = await editing.read(cluster, target)
    patch = changes.ended(before.booking, before.raw["spec"], time.time(), zone)
    what = "has ended its present window" if "schedule" in patch else "has ended"
    return await _give_up(cluster, target, before, patch, f"booking/{target.name} {what}", True, zone)


async def cancel(cluster: Connection, target: Target, zone: tzinfo | None) -> Done:
    """It needs no answer from dibs."""
    raw = target.check(await cluster.get(targets.BOOKING, target.name))
    lines = await aftermath.of_cancelling(cluster, booking := records.parse(raw), zone)
    await editing.delete(cluster, raw)
    every = ", with all its windows" if booking.times and booking.times.recurs else ""
    return Done(raw, f"booking/{target.name} cancelled{every}", lines)


async def cancel_maintenance(cluster: Connection, name: str) -> Done:
    raw = await cluster.get(targets.MAINTENANCE, name)
    return Done(raw, await maintenance.cancel(cluster, name, raw["metadata"]["uid"]), [])


async def _give_up(
    cluster: Connection,
    target: Target,
    before: Answer,
    patch: Json,
    headline: str,
    is_present: bool,
    zone: tzinfo | None,
) -> Done:
    """The pods are counted first, as the end may evict them."""
    pods = await aftermath.of_ending(cluster, before.booking) if is_present else []
    edited = await editing.edit(cluster, before, patch, target.patience, frees=True)
    if not edited.fits:
        raise Failure(f"booking/{target.name} stays as it was: {_cause(edited.answer, zone)}")
    booking, now = edited.answer.booking, time.time()
    following = booking.times.window(now) if booking.times and booking.times.recurs else None
    if following:
        said = f"Its next window starts {times.shown(following.start, zone)}"
        rest = [said] if following.start > now else []
    else:
        rest = await aftermath.of_workload(cluster, booking)
    return Done(edited.stored, headline, [*pods, *rest])


def _changed(verb: str, before: Answer, edited: Edited, zone: tzinfo | None) -> Changed:
    answer, name = edited.answer, before.booking.name
    if not edited.fits:
        stands = [f"It stays as it was: {view.describe(before.booking, zone)}"] if before.kept else []
        return Changed(edited, f"booking/{name} not {verb}: {_cause(answer, zone)}", stands)
    firmness = "" if bookings.confirmed(answer.booking) else ", but not firmly"
    doubt = [f"It may start late or never. {_cause(answer, zone)}"] if firmness else []
    lines = [*repeating.describe(answer.raw, zone), *doubt, *view.caveats(answer)]
    return Changed(edited, f"booking/{name} {verb}{firmness}: {view.describe(answer.booking, zone)}", lines)


def _cause(answer: Answer, zone: tzinfo | None) -> str:
    said = answer.booking.condition(conditions.CONFIRMED).message or ""
    return times.localized(said.removeprefix(f"{answers.EDIT_WAITS}. "), zone)
