"""A controller can make its first pod before a watch has brought that controller, or those above it."""

import asyncio
import contextlib
import re

from dibs.cluster import kinds
from dibs.cluster.client import METADATA, ApiError, Client
from dibs.model import Cache, Pod
from dibs.model.chains.links import Link, kind_of

# The name in an owner reference is any text, and must not lead the request to another path.
NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")


async def added(client: Client, cache: Cache, pod: Pod, seconds: float) -> Pod:
    """The pod with as many of its ancestors as can be found in that time."""
    chains = cache.chains
    fetched: dict[str, Link] = {}
    if cache.matcher.names_custom_controllers(pod.namespace):
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(seconds):
                while (end := chains.walk(pod, fetched).end) and end.uid not in fetched:
                    if chains.obstacle(kind_of(end)) or not NAME.fullmatch(end.name):
                        break
                    kind = kinds.of_controller(chains.followed[kind_of(end)])
                    served = kind._replace(prefix=chains.stores[kind_of(end)].prefix or kind.prefix)
                    path = served.path(pod.namespace, end.name)
                    link = Link.parse(await client.call("GET", path, accept=METADATA))
                    if link.uid != end.uid:
                        break
                    fetched[link.uid] = link
    return chains.with_ancestors(pod, fetched)
