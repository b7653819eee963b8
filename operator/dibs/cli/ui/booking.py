"""The page's form: what `dibs book` does, and the Jobs that it can be done for."""

import re
import time
from datetime import date, tzinfo

from dibs.api import Json, suspension
from dibs.api.reservation_set import MAX_REPLICAS
from dibs.cli import errors, targets, templates
from dibs.cli.book import drafting, joining, making, once, repeating, view
from dibs.cli.book.asking import Answer
from dibs.cli.book.repeats import Every
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.ui import acting, inputs
from dibs.cluster.client import ignoring
from dibs.model import amounts
from dibs.scheduling import conditions

LONGEST_NAME = 63
MOST_DEVICES = 1_000_000


class Form(inputs.Named):
    gpus: str | int | None = None
    resource: str = drafting.GPU
    nodes: str | int | None = None
    model: str | None = None
    job: str | None = None
    start: inputs.Instant
    length: str
    repeat: Every | None = None
    until: str | None = None
    time_zone: acting.Zone


async def book(cluster: Connection, asked: Form) -> Json:
    if len(asked.name) > LONGEST_NAME:
        raise Failure(f"a name may have {LONGEST_NAME} characters at most", "name")
    request = _request(asked)
    with errors.collected() as warnings:
        try:
            outcome = await acting.to_the_end(once.make(cluster, request, asked.name))
        except Failure as error:
            raise _without_flags(error) from error.__cause__
    lines = [*_lines(outcome, asked.time_zone), *warnings]
    reply = acting.reply(outcome.answer, outcome.answer.kept, lines, asked.time_zone)
    return reply | {"aboutNodes": _about_nodes(asked, outcome.answer)}


async def jobs(cluster: Connection, asked: inputs.InNamespace) -> Json:
    """Those that have yet to finish, the newest first. A team that may not list Jobs can still book."""
    listed: list[Json] = []
    with ignoring(403):
        listed = await cluster.client.items(targets.JOB.path(cluster.namespace))
    listed.sort(key=lambda job: job["metadata"]["creationTimestamp"], reverse=True)
    live = (
        job for job in listed if not (suspension.has_finished(job) or "deletionTimestamp" in job["metadata"])
    )
    return {"jobs": [job["metadata"]["name"] for job in live]}


def _request(asked: Form) -> making.Request:
    room, start, length = _room(asked), asked.start.timestamp() // 1, acting.length("length", asked.length)
    if start + length <= time.time():
        raise Failure("that time is over already", "start")
    repeat = None
    if asked.repeat:
        repeat = repeating.plan(asked.repeat, start, length, asked.time_zone, _last_day(_text(asked.until)))
    return making.Request(
        room, start, drafting.Terms(length), asked.time_zone, model=_text(asked.model), repeat=repeat
    )


def _room(asked: Form) -> making.Amount | making.Workload:
    if job := _text(asked.job):
        if _text(asked.gpus):
            raise Failure("a Job has its own amount: leave this empty", "gpus")
        with errors.about("job"):
            return making.Workload(targets.JOB, targets.checked(job.lower()))
    count = _count("gpus", _text(asked.gpus), MOST_DEVICES)
    nodes = _count("nodes", _text(asked.nodes) or "1", MAX_REPLICAS)
    if count % nodes:
        raise Failure(f"{count} cannot be split evenly over {nodes} nodes", "nodes")
    return making.Amount(drafting.for_amount({asked.resource: count * amounts.ONE}, nodes, {}))


def _about_nodes(asked: Form, answer: Answer) -> str:
    if answer.kept or _text(asked.job) or not view.is_too_wide(answer):
        return ""
    each = int(_text(asked.gpus)) // int(_text(asked.nodes) or 1)
    return f"No node has room for {each}. Split the amount over more nodes." if each > 1 else ""


def _text(typed: str | int | None) -> str:
    return "" if typed is None else str(typed).strip()


def _count(field: str, typed: str, most: int) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", typed) and 1 <= int(typed) <= most):
        raise Failure(f"give a whole number from 1 to {most:,}", field)
    return int(typed)


def _last_day(typed: str) -> date | None:
    try:
        return date.fromisoformat(typed) if typed else None
    except ValueError:
        raise Failure(f'"{typed}" is not a day such as 2027-03-02', "until") from None


def _without_flags(error: Failure) -> Failure:
    if isinstance(error.__cause__, templates.Unknown):
        return Failure(f"{error.__cause__.cause}. Book an amount instead", error.field)
    if isinstance(error.__cause__, joining.NamedByLabel):
        return Failure(f"{error.__cause__.cause}: use that name", "name")
    return error


def _lines(outcome: making.Outcome, zone: tzinfo) -> list[str]:
    answer, booking = outcome.answer, outcome.answer.booking
    said = booking.condition(conditions.CONFIRMED).message or ""
    if not answer.kept:
        return [said]
    wait = [f"This is not a yes, and it may start late or never. {said}"] if answer.tentative else []
    return [
        f"Booking {booking.name} is for {view.describe(booking, zone)}",
        *view.lateness(booking, zone),
        *repeating.describe(answer.raw, zone),
        *wait,
        *outcome.lines,
        *view.caveats(answer),
    ]
