"""Makes all the checks, side by side."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing

from dibs.cli.check import kueue, release, surroundings
from dibs.cli.check.findings import Finding, NotChecked, Result
from dibs.cli.check.trials import Trials
from dibs.cli.connection import Connection
from dibs.cluster.client import ApiError


async def take(cluster: Connection) -> dict[str, list[Finding]]:
    client = cluster.client
    served = (await client.get("/apis"))["groups"]
    groups = {group["name"]: group["preferredVersion"]["groupVersion"] for group in served}
    found = await release.find(client, cluster.namespace, groups)
    async with aclosing(Trials(client, found, cluster.namespace)) as trials:
        await trials.prepare()
        checks = {
            "version": release.version(client),
            "installation": release.presence(found),
            "crd": release.crd(client, found),
            "pods": trials.pods(),
            "scheduler-name": trials.scheduler_name(),
            "leader": release.leader(client, found),
            "webhook": trials.webhook(),
            "nodes": surroundings.gpus_and_nodes(client, trials, groups),
            "autoscalers": surroundings.autoscalers(client, found, groups),
            "other-schedulers": surroundings.schedulers(client, found),
            "kueue": kueue.set_up(client, found, groups),
        }
        return dict(zip(checks, await asyncio.gather(*map(_outcome, checks.values())), strict=True))


async def _outcome(check: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        return await check
    except NotChecked as error:
        return [error.finding]
    except ApiError as error:
        return [Finding(Result.NOT_CHECKED, f"the API server answered: {error}", "Try again")]
