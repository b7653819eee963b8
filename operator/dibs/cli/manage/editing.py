"""Edits a Booking and waits for the answer. An edit that gets no yes is undone, however the wait ends."""

import asyncio
import time
from typing import NamedTuple

from dibs.api import Json
from dibs.api.reservation import Phase
from dibs.cli import bookings, errors, targets
from dibs.cli.book import asking
from dibs.cli.book.asking import Answer
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.manage import changes
from dibs.cluster.client import ApiError, ignoring
from dibs.model import Booking
from dibs.model.bookings import records

CHANGED = 'booking "{}" has changed meanwhile, so this was not done: look at it again'
UNANSWERED = 'dibs has not answered in time, so booking "{}" stays as it was. Is dibs running?'


class Target(NamedTuple):
    """With a uid and a generation, it is the booking only as the user has seen it."""

    name: str
    uid: str = ""
    generation: int = 0
    patience: float = 30

    @classmethod
    def of(cls, raw: Json) -> "Target":
        return cls(*(raw["metadata"][key] for key in ("name", "uid", "generation")))

    def check(self, raw: Json) -> Json:
        if self.uid and self[:3] != Target.of(raw)[:3]:
            raise Failure(CHANGED.format(self.name))
        return raw


class Edited(NamedTuple):
    answer: Answer  # to the edit, also if that is undone
    fits: bool
    stored: Json  # the Booking as it is left


async def read(cluster: Connection, target: Target) -> Answer:
    """The booking, if it can be edited. Its last edit must have been answered, and be in force."""
    raw = target.check(await cluster.get(targets.BOOKING, target.name))
    found = await _answered(cluster, raw, time.monotonic() + target.patience)
    booking = found.booking
    if booking.deleting or (booking.ended and booking.phase != Phase.SUCCEEDED):
        raise Failure(changes.OVER.format(booking.name))
    if booking.status.confirmed_generation not in (None, booking.generation):
        raise Failure(
            f'booking "{booking.name}" has an earlier edit that waits for room:'
            f" take that back first, with kubectl edit -n {booking.namespace} booking/{booking.name}"
        )
    return found


async def edit(
    cluster: Connection, before: Answer, patch: Json, patience: float, frees: bool = False
) -> Edited:
    """`frees` says that the edit only gives time up, so that it stands on a booking that has no place too."""
    if changes.is_in(before.raw["spec"], patch):
        return Edited(before, before.kept, before.raw)
    writing = asyncio.create_task(_write(cluster, before.raw, patch))
    try:
        # Shielded, as only the reply tells whether there is something to undo.
        answer = await _answered(cluster, await asyncio.shield(writing), time.monotonic() + patience)
    except BaseException:
        await asyncio.wait([writing])
        if not (writing.cancelled() or _was_refused(writing.exception())):
            await _undo_unanswered(cluster, before, patch)
        raise
    if _is_in_force(answer.booking) or (frees and not before.kept):
        return Edited(answer, True, answer.raw)
    undoing = asyncio.create_task(_undo(cluster, before, patch))
    try:
        stored = await asyncio.shield(undoing)
    finally:
        await asyncio.wait([undoing])
    if _is_in_force(booking := records.parse(stored)) and booking.generation == answer.booking.generation:
        return Edited(Answer(stored, booking), True, stored)  # Room has come up meanwhile.
    return Edited(answer, False, stored)


async def delete(cluster: Connection, raw: Json) -> None:
    """Unless its spec has changed since it was read."""
    seen = Target.of(raw)
    while True:
        unchanged = {
            "preconditions": {"uid": seen.uid, "resourceVersion": raw["metadata"]["resourceVersion"]}
        }
        with ignoring(404, 409):
            await cluster.client.call("DELETE", targets.BOOKING.path(cluster.namespace, seen.name), unchanged)
            return
        if not (found := await cluster.client.find(targets.BOOKING.path(cluster.namespace, seen.name))):
            return
        raw = seen.check(found)


def _is_in_force(booking: Booking) -> bool:
    return booking.status.confirmed_generation == booking.generation


def _was_refused(error: BaseException | None) -> bool:
    return isinstance(error, Failure) or (isinstance(error, ApiError) and error.refused)


async def _answered(cluster: Connection, raw: Json, deadline: float) -> Answer:
    seen = Target.of(raw)
    while not asking.is_answered(booking := records.parse(raw)):
        if time.monotonic() > deadline:
            raise Failure(UNANSWERED.format(seen.name))
        await asyncio.sleep(asking.POLL_SECONDS)
        raw = seen.check(await cluster.get(targets.BOOKING, seen.name))
    return Answer(raw, booking)


async def _patch(cluster: Connection, raw: Json, patch: Json) -> Json:
    meta = raw["metadata"]
    body = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "spec": patch}
    return await cluster.client.patch(targets.BOOKING.path(cluster.namespace, meta["name"]), body)


def _has_just(raw: Json, before: Json, patch: Json) -> bool:
    """Whether this patch is the one edit since `before`."""
    seen = Target.of(before)
    return Target.of(raw) == seen._replace(generation=seen.generation + 1) and changes.is_in(
        raw["spec"], patch
    )


async def _write(cluster: Connection, before: Json, patch: Json) -> Json:
    """A conflict is mostly with a write of the status. It is with this patch if its reply was lost."""
    seen, raw = Target.of(before), before
    while not _has_just(raw, before, patch):
        with ignoring(409):
            return await _patch(cluster, seen.check(raw), patch)
        raw = await cluster.get(targets.BOOKING, seen.name)
    return raw


async def _undo(cluster: Connection, before: Answer, patch: Json) -> Json:
    """It leaves a later edit, and one that is confirmed by now, as the earlier room may be taken."""
    while True:
        raw = await cluster.get(targets.BOOKING, before.booking.name)
        if not _has_just(raw, before.raw, patch) or _is_in_force(records.parse(raw)):
            return raw
        with ignoring(409):
            return await _patch(cluster, raw, changes.undoing(before.raw["spec"], patch))


async def _undo_unanswered(cluster: Connection, before: Answer, patch: Json) -> None:
    name = before.booking.name
    try:
        raw = await _undo(cluster, before, patch)
    except ApiError as error:
        errors.warn(f'the edit of booking "{name}" may be left behind, and may yet be confirmed: {error}')
    except Failure:  # The booking is gone.
        pass
    else:
        if _has_just(raw, before.raw, patch) and bookings.has_place(records.parse(raw)):
            errors.warn(f'the edit of booking "{name}" was confirmed at the last moment, and stands')
