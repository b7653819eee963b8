"""What the page can do to a booking: the same as `dibs extend`, `move`, `skip`, `end` and `cancel`."""

from collections.abc import Coroutine
from typing import Any

from dibs.api import Json
from dibs.cli.connection import Connection
from dibs.cli.manage import actions
from dibs.cli.manage.editing import Target
from dibs.cli.ui import acting, inputs


class Edit(inputs.Named):
    uid: inputs.Name
    generation: int
    time_zone: acting.Zone

    @property
    def target(self) -> Target:
        return Target(self.name, self.uid, self.generation)


class Longer(Edit):
    by: str


class AtStart(Edit):
    start: inputs.Instant


async def extend(cluster: Connection, asked: Longer) -> Json:
    """It offers no slot, as the one that is known is for a longer booking than a move would take there."""
    work = actions.extend(cluster, asked.target, acting.length("by", asked.by), asked.time_zone)
    return await _answer(work, asked) | {"firstFree": None}


async def move(cluster: Connection, asked: AtStart) -> Json:
    start = asked.start.timestamp()
    return await _answer(actions.move(cluster, asked.target, start, None, asked.time_zone), asked)


async def skip(cluster: Connection, asked: AtStart) -> Json:
    return await _done(actions.skip(cluster, asked.target, asked.start.timestamp(), asked.time_zone), asked)


async def end(cluster: Connection, asked: Edit) -> Json:
    return await _done(actions.end(cluster, asked.target, asked.time_zone), asked)


async def cancel(cluster: Connection, asked: Edit) -> Json:
    return await _done(actions.cancel(cluster, asked.target, asked.time_zone), asked)


async def _answer(work: Coroutine[Any, Any, actions.Changed], asked: Edit) -> Json:
    edited, headline, lines = await acting.to_the_end(work)
    answer = edited.answer._replace(raw=edited.stored)
    reply = acting.reply(answer, edited.fits, [_plain(headline), *lines], asked.time_zone)
    return reply | {"generation": edited.stored["metadata"]["generation"]}


async def _done(work: Coroutine[Any, Any, actions.Done], asked: Edit) -> Json:
    done = await acting.to_the_end(work)
    return {"message": acting.message([_plain(done.headline), *done.lines], asked.time_zone)}


def _plain(headline: str) -> str:
    return headline.replace("booking/", "Booking ", 1)
