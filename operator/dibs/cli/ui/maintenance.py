"""Plans and cancels maintenance, as `dibs maintain` does."""

import time
from typing import Annotated

from pydantic import Field

from dibs.api import Json
from dibs.api.fields import Model
from dibs.cli import errors, targets, times
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.maintain import steps, view
from dibs.cli.ui import inputs
from dibs.cli.ui.refusals import Refusal
from dibs.cli.ui.session import may
from dibs.cluster import kinds

PATIENCE_SECONDS = 15
MOVES = "it gets other nodes for the same time"
TAKEN = "another maintenance has this name"


class Plan(Model):
    name: inputs.Name
    nodes: list[inputs.Name]
    start: inputs.Instant
    length: str
    dry_run: bool


class Planned(Model):
    name: inputs.Name
    uid: Annotated[str, Field(min_length=1)]


async def plan(cluster: Connection, asked: Plan) -> Json:
    manifest = _draft(asked)
    if not await may(cluster, "create", kinds.MAINTENANCE):
        raise Refusal(403, "you may not create maintenancewindows: ask an administrator")
    if cause := await steps.unmatched(cluster, manifest):
        raise Failure(cause, "nodes")
    with errors.collected() as warnings:
        if asked.dry_run:
            if await cluster.client.find(targets.MAINTENANCE.path("", asked.name)):
                raise Failure(TAKEN, "name")
            report = await steps.rehearse(cluster, manifest)
            moved, displaced = report["moved"], report["displaced"]
        else:
            before = await steps.look(cluster, manifest)
            stored = await _create_once(cluster, manifest)
            moved = await steps.with_firmness(cluster, steps.moved(before, stored))
            displaced = (stored.get("status") or {}).get("displaced", [])
            view.warn_of_outcome(stored)
    return {
        "name": asked.name,
        "affected": [
            *(_affected(row, "displaced", view.cause(row)) for row in displaced),
            *(
                _affected(row, "tentative" if row["tentative"] else "moves", MOVES + view.caveat(row))
                for row in moved
            ),
        ],
        "warnings": warnings,
    }


async def cancel(cluster: Connection, asked: Planned) -> Json:
    return {"message": await steps.cancel(cluster, asked.name, asked.uid)}


def _draft(asked: Plan) -> Json:
    if not asked.nodes:
        raise Failure("choose at least one node", "nodes")
    with errors.about("length"):
        if not (duration := times.length("length", asked.length)):
            raise Failure("it must be 1s or more")
    if (start := asked.start.timestamp()) + duration <= time.time():
        raise Failure("that time is over already", "start")
    return steps.draft(asked.name, asked.nodes, {}, start, duration)


async def _create_once(cluster: Connection, manifest: Json) -> Json:
    """A second click finds the window of the first."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        return await steps.create(cluster, manifest, deadline)
    except Failure as error:
        name = manifest["metadata"]["name"]
        if not (stored := await cluster.client.find(targets.MAINTENANCE.path("", name))):
            raise
        spec, wanted = stored["spec"], manifest["spec"]
        if (
            spec.get("nodeNames") != wanted["nodeNames"]
            or wanted["schedule"].items() - spec["schedule"].items()
        ):
            raise Failure(TAKEN, "name") from error
        return await steps.settled(cluster, stored, deadline)


def _affected(row: Json, outcome: str, message: str) -> Json:
    who = {"kind": row["kind"], "namespace": row.get("namespace", ""), "name": row["name"]}
    return who | {"outcome": outcome, "message": message}
