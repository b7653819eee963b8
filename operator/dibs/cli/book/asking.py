"""Makes a Booking and waits for its answer. One that is not confirmed is deleted, however the wait ends."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from dibs.api import Json
from dibs.cli import errors, targets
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

    @property
    def confirmed(self) -> bool:
        return self.booking.condition(conditions.CONFIRMED).status == "True"

    @property
    def first_free(self) -> float:
        return seconds(self.booking.status.first_free_at)


async def ask(cluster: Connection, manifest: Json, deadline: float) -> Answer:
    """`deadline` is by `time.monotonic`."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    creating, answer = asyncio.create_task(cluster.create(manifest)), None
    try:
        # Shielded, as only the reply tells whether there is something to delete.
        answer = await _answer(cluster, await asyncio.shield(creating), deadline)
        return answer
    finally:
        if not (answer and answer.confirmed):
            with suppress(Failure, ApiError):
                await _withdraw(cluster, (await creating)["metadata"])


async def earliest(
    cluster: Connection, starting: Callable[[float], Json], start: float, deadline: float
) -> Answer:
    """Asks for this start, and then for the first free one, again if someone else was quicker."""
    while True:
        answer = await ask(cluster, starting(start), deadline)
        if answer.confirmed or answer.first_free in (0, start) or time.monotonic() > deadline:
            return answer
        start = answer.first_free


async def _answer(cluster: Connection, raw: Json, deadline: float) -> Answer:
    while True:
        booking = records.parse(raw)
        if booking.condition(conditions.CONFIRMED).observed_generation == booking.generation:
            return Answer(raw, booking)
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
