"""The loop of a reconcile: plan one action from the cache, carry it out, and plan again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from dibs.api.fields import Model
from dibs.control.workqueue import Stale, WorkQueue
from dibs.model import CustomResource, Pod
from dibs.model.node_scans import ScanUnfinished
from dibs.scheduling.actions import RequeueAt

log = logging.getLogger(__name__)
A = TypeVar("A")
NOT_LOGGED = ("like", "seed", "task")


async def run(
    uid: str,
    plan: Callable[[str], A | RequeueAt],
    execute: Callable[[str, A], Awaitable[None]],
    synced: asyncio.Event,
    queue: WorkQueue,
) -> tuple[RequeueAt, bool]:
    """Return what the plan waits for in the end, and whether anything was done."""
    previous: A | None = None
    while True:
        await synced.wait()
        try:
            action = plan(uid)
        except ScanUnfinished:
            await queue.pause()
            continue
        if isinstance(action, RequeueAt):
            return action, previous is not None
        if action == previous:
            raise Stale(f"{type(action).__name__} changed nothing")
        if log.isEnabledFor(logging.DEBUG):
            stated = {k: _brief(v) for k, v in vars(action).items() if v and k not in NOT_LOGGED}
            log.debug(type(action).__name__, extra={"uid": uid, "action": stated})
        await execute(uid, previous := action)


def _brief(value: Any) -> object:
    match value:
        case Pod() | CustomResource():
            return value.title if isinstance(value, Pod) else value.name
        case list() | tuple():
            return [_brief(each) for each in value]
        case {"metadata": {"name": name}}:
            return name
    return value.as_json() if isinstance(value, Model) else str(value)
