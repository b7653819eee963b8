"""From a request to the calendar's answer, for `dibs book` and for the page."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import NamedTuple

from dibs.api import Json
from dibs.cli import errors, targets
from dibs.cli.book import asking, drafting, earlier, gpu_model, joining, repeating, replacing
from dibs.cli.book.asking import Answer
from dibs.cli.book.starting import Starter
from dibs.cli.connection import Connection
from dibs.cli.reserve import for_workload, lending
from dibs.cli.targets import Resource

PATIENCE_SECONDS = 30


class Amount(NamedTuple):
    booking: Json  # from `drafting.for_amount`
    stem: str = "gpus"  # of its name, if none is given


class Workload(NamedTuple):
    resource: Resource | str
    name: str
    replicas: int | None = None


@dataclass(frozen=True)
class Request:
    room: Amount | Workload
    start: float
    terms: drafting.Terms
    zone: tzinfo | None  # for the times in messages
    name: str | None = None
    model: str = ""  # as it was typed
    repeat: repeating.Repeat | None = None
    private: bool = False
    annotations: dict[str, str] = field(default_factory=dict)
    replaced: replacing.Replaced | None = None
    earliest: bool = False
    only_firm: bool = False
    patience: float = PATIENCE_SECONDS


class Draft(NamedTuple):
    request: Request
    unscheduled: Json
    starter: Starter | None

    def starting(self, moment: float) -> Json:
        booking, repeat = (
            drafting.scheduled(self.unscheduled, moment, self.request.terms),
            self.request.repeat,
        )
        return repeating.added(booking, moment, repeat) if repeat else booking


class Outcome(NamedTuple):
    answer: Answer
    lines: list[str]  # to follow a yes: what becomes of the workload


async def draft(cluster: Connection, request: Request) -> Draft:
    """Changes nothing."""
    room, name, starter = request.room, request.name or _fresh_name(request.room), None
    if isinstance(room, Amount):
        shape = room.booking
    else:
        with errors.about("job"):
            shape = drafting.from_reservation(
                await for_workload.draft(
                    cluster, room.resource, room.name, ttl="0", replicas=room.replicas, every=True
                )
            )
            labelled = joining.name_in_label(shape, request.name)
        name = targets.checked(labelled or name)
        workload = await cluster.get(room.resource, room.name)
        starter = await Starter.of(cluster, workload, request.private and not labelled)
        await earlier.warn(cluster, workload, request.zone)
        shape = starter.named_in(shape)
    if request.model:
        shape = drafting.on_model(shape, *await gpu_model.find(cluster, request.model))
    shape = lending.added(shape, request.annotations)
    if request.private:
        shape = joining.private(shape, name)
    if request.replaced:
        shape = replacing.marked(shape, request.replaced)
    return Draft(request, drafting.named(shape, cluster.namespace, name), starter)


async def make(cluster: Connection, request: Request) -> Outcome:
    """A no leaves nothing behind."""
    drafted, start, firm = await draft(cluster, request), request.start, request.only_firm
    if request.replaced:
        await replacing.check(cluster, request.replaced)
    deadline = time.monotonic() + request.patience

    async def ask() -> Answer:
        if request.earliest:
            return await asking.earliest(cluster, drafted.starting, start, deadline, firm)
        return await asking.ask(cluster, drafted.starting(start), deadline, firm)

    if not (starter := drafted.starter):
        return Outcome(await ask(), [])
    at_once = request.terms.opens_at(start) < time.time() + request.patience
    return Outcome(await starter.around(ask, at_once, deadline), starter.lines)


def _fresh_name(room: Amount | Workload) -> str:
    stem = room.name[:57].rstrip(".-") if isinstance(room, Workload) else room.stem
    return f"{stem}-{secrets.token_hex(3)[:5]}"
