"""Books once, however often the same request comes under the same name."""

import asyncio
import time
from dataclasses import replace
from weakref import WeakValueDictionary

from dibs.api import Json, names
from dibs.cli import targets
from dibs.cli.book import asking, making
from dibs.cli.book.making import Outcome, Request
from dibs.cli.book.starting import Starter
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cluster.client import ApiError
from dibs.model import reservations

# Two requests for one Job must not both suspend and resume it, so within a process they take turns.
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def make(cluster: Connection, request: Request, name: str) -> Outcome:
    content = repr((request.room, request.start, request.terms, request.model.casefold(), request.repeat))
    digest, path = reservations.digest_of({"request": content}), targets.BOOKING.path(cluster.namespace, name)
    request = replace(request, name=name, annotations={**request.annotations, names.REQUEST: digest})
    async with _turns.setdefault(path, asyncio.Lock()):
        while True:
            if (stored := await cluster.client.find(path)) is None:
                outcome = await _first(cluster, request)
            elif stored["metadata"].get("annotations", {}).get(names.REQUEST) == digest:
                outcome = await _again(cluster, request, stored)
            else:
                raise Failure(f'there is a booking "{name}" already: choose another name', "name")
            if outcome:
                return outcome
            await asyncio.sleep(asking.POLL_SECONDS)


async def _first(cluster: Connection, request: Request) -> Outcome | None:
    """None if another process has taken the name meanwhile."""
    try:
        return await making.make(cluster, request)
    except Failure as error:
        if isinstance(error.__cause__, ApiError) and error.__cause__.code == 409:
            return None
        raise


async def _again(cluster: Connection, request: Request, stored: Json) -> Outcome | None:
    """None if another process has withdrawn the Booking meanwhile."""
    answer = await asking.follow(cluster, stored, time.monotonic() + request.patience)
    if not (answer and answer.kept and isinstance(request.room, making.Workload)):
        return answer and Outcome(answer, [])
    starter = await Starter.of(cluster, await cluster.get(request.room.resource, request.room.name))
    return Outcome(answer, await starter.describe())
