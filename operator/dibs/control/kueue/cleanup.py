"""What an uninstall leaves of the AdmissionCheck: one that says it is not served."""

import time
from collections.abc import Callable

from dibs.cluster import kinds
from dibs.cluster.client import Client, ignoring
from dibs.cluster.informers import Informers
from dibs.control.kueue.writer import KueueWriter
from dibs.model import Cache
from dibs.scheduling.kueue import retries

UNINSTALLED = "dibs was uninstalled: take this check out of the ClusterQueues that name it"


async def stop_serving(client: Client, cache: Cache, say: Callable[[str], None]) -> None:
    """Kueue admits nothing under a check that is not active, so no Workload waits on quota in vain."""
    await Informers(client, cache).list_once(kinds.ADMISSION_CHECKS, kinds.WORKLOADS)
    known, writer = cache.kueue, KueueWriter(client, cache)
    for name in [name for name, check in known.checks.items() if check.is_ours]:
        while name in known.checks and not await writer.set_active(
            known.checks[name], False, UNINSTALLED, time.time()
        ):
            continue
        say(f"AdmissionCheck {name} is no longer active: take it out of the ClusterQueues that name it")
    for uid in list(known.workloads):
        while (workload := known.workloads.get(uid)) and retries.is_put_off(cache, workload):
            await writer.set_requeue_time(workload, None)
    for rsvset in [each for uid in known.sets for each in known.sets[uid].values()]:
        with ignoring(404):
            await client.delete(kinds.SETS.path(name=rsvset.name), rsvset.uid)
        for member in list(cache.reservations.members[rsvset.uid]):
            cache.reservations.assume_gone(member)
        cache.sets.assume_gone(rsvset.uid)
