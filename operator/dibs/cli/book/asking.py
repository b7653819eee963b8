"""Makes a Booking and waits for its answer. One that gets no place is deleted, however the wait ends."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from dibs.api import Json
from dibs.cli import bookings, errors, targets
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cluster.client import ApiError, ignoring
from dibs.model import Booking
from dibs.model.bookings import records
from dibs.model.custom_resource import seconds
from dibs.scheduling import conditions

POLL_SECONDS = 0.1


class Answer(NamedTuple):
    raw: Json
    booking: Booking
    only_firm: bool = False  # whether the user takes a tentative answer for a no

    @property
    def tentative(self) -> bool:
        return bookings.tentative(self.booking)

    @property
    def kept(self) -> bool:
        return bookings.confirmed(self.booking) or (self.tentative and not self.only_firm)

    @property
    def first_free(self) -> float:
        return seconds(self.booking.status.first_free_at)


def is_answered(booking: Booking) -> bool:
    return booking.condition(conditions.CONFIRMED).observed_generation == booking.generation


def take_sigterm_for_ctrl_c() -> None:
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


async def ask(cluster: Connection, manifest: Json, deadline: float, only_firm: bool = False) -> Answer:
    """`deadline` is by `time.monotonic`."""
    creating, answer = asyncio.create_task(cluster.create(manifest)), None
    try:
        # Shielded, as only the reply tells whether there is something to delete.
        answer = await _answer(cluster, await asyncio.shield(creating), deadline, only_firm)
        return answer
    finally:
        if not (answer and answer.kept):
            with suppress(Failure, ApiError):
                await _withdraw(cluster, (await creating)["metadata"])


async def follow(cluster: Connection, raw: Json, deadline: float) -> Answer | None:
    """The answer to a Booking that an earlier request has made, or None once that has withdrawn it."""
    meta = raw["metadata"]
    while not is_answered(booking := records.parse(raw)) and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        found = await cluster.client.find(targets.BOOKING.path(cluster.namespace, meta["name"]))
        if not found or found["metadata"]["uid"] != meta["uid"]:
            return None
        raw = found
    if not (bookings.has_place(booking) or booking.status.confirmed_generation):
        await _withdraw(cluster, meta)
    elif not is_answered(booking):
        return Answer(raw, booking)
    return await _answer(cluster, raw, deadline, only_firm=False)


async def earliest(
    cluster: Connection,
    starting: Callable[[float], Json],
    start: float,
    deadline: float,
    only_firm: bool = False,
) -> Answer:
    """Asks for this start, and then for the first free one, again if someone else was quicker."""
    while True:
        answer = await ask(cluster, starting(start), deadline, only_firm)
        if answer.kept or answer.first_free in (0, start) or time.monotonic() > deadline:
            return answer
        start = answer.first_free


async def _answer(cluster: Connection, raw: Json, deadline: float, only_firm: bool) -> Answer:
    while True:
        booking = records.parse(raw)
        if is_answered(booking):
            return Answer(raw, booking, only_firm)
        if time.monotonic() > deadline:
            raise Failure("dibs has not answered in time, so nothing is booked. Is it running?")
        await asyncio.sleep(POLL_SECONDS)
        raw = await cluster.get(targets.BOOKING, booking.name)


async def _withdraw(cluster: Connection, meta: Json) -> None:
    try:
        with ignoring(404, 409):
            await cluster.client.delete(targets.BOOKING.path(cluster.namespace, meta["name"]), meta["uid"])
    except ApiError as error:
        errors.warn(f'booking "{meta["name"]}" is left behind, and may yet be confirmed: {error}')
