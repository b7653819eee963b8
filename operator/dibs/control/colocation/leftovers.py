"""Undoes what a feature wrote, once it is off.

That takes the feature's rights, so Helm keeps its role. The last step here deletes the role, which the
chart allows only while the feature is off: a replica with older settings cannot take it away.

The roles are dibs-lending and dibs-levels. OverSubscription advertises the two resources, and needs to patch
nodes/status and list metrics.k8s.io. Eviction needs to evict pods and list those metrics. A time policy needs
to patch pods. Resources, which gives borrowers native limits, needs nothing. `dibs cleanup` undoes them all
before an uninstall.
"""

import math

from dibs.api import names
from dibs.api.colocation import Colocation
from dibs.cluster import kinds
from dibs.cluster.client import Client, ignoring
from dibs.control.colocation import lender, qos_controller
from dibs.control.workqueue import WorkQueue, parallelize
from dibs.model import Cache
from dibs.scheduling.colocation import allocatable, qos


async def sweep(client: Client, cache: Cache, config: Colocation) -> None:
    async def reconcile(role: str) -> float:
        await undo(client, cache, role)
        return math.inf

    on = {names.LENDING_ROLE: config.on("OverSubscription"), names.LEVELS_ROLE: bool(config.policies)}
    await WorkQueue(1).run(reconcile, [role for role in on if not on[role]])


async def undo(client: Client, cache: Cache, role: str) -> None:
    """Safe to repeat."""
    binding = kinds.CLUSTER_ROLE_BINDINGS.path(name=role)
    found = None
    with ignoring(403):
        found = await client.find(binding)
    if not found:
        return
    if role == names.LENDING_ROLE:
        nodes = [node for node in cache.nodes.values() if node.offer]
        await parallelize(lambda node: lender.write(client, cache, node, allocatable.withdraw(node)), nodes)
    else:
        pods = [pod for pod in cache.pods.values() if pod.original_level is not None]
        await parallelize(lambda pod: qos_controller.write(client, cache, pod, qos.change([], pod)), pods)
    for path in (kinds.CLUSTER_ROLES.path(name=role), binding):
        if await client.find(path):
            await client.delete(path)
