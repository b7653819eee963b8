"""What keeps Kueue from starting a workload. Its Workload says that, with the answers of dibs's check."""

from dibs.api import Json, kueue
from dibs.cli.connection import Connection
from dibs.cluster import kinds
from dibs.cluster.client import ApiError
from dibs.model import pods


async def cause(cluster: Connection, workload: Json) -> str:
    """Empty if Kueue has said nothing yet."""
    meta = workload["metadata"]
    try:
        path = kinds.WORKLOADS.path(meta["namespace"])
        listed = await cluster.client.items(path, labelSelector=f"{kueue.JOB_UID}={meta['uid']}")
    except ApiError as error:
        return f"Its Workload says why it waits, but cannot be read: {error}"
    for each in listed:
        is_its = any(owner["uid"] == meta["uid"] for owner in each["metadata"].get("ownerReferences") or ())
        if is_its and not pods.condition(status := each.get("status") or {}, "Finished", "True"):
            return _said(status)
    return ""


def _said(status: Json) -> str:
    """An eviction resets the checks, so that a Retry's message is left only in the condition Evicted."""
    evicted = pods.condition(status, "Evicted", "True").get("message", "")
    no_quota = pods.condition(status, "QuotaReserved", "False").get("message", "")
    found = [f"It was last sent back: {evicted}"] if evicted else []
    if no_quota and not (evicted and evicted in no_quota):
        found.append(f"It has no quota: {no_quota}")
    if not found:
        found = [
            f"The check {check['name']} says {check['state']}: {check['message']}"
            for check in status.get("admissionChecks") or ()
            if check["state"] != kueue.State.READY and check.get("message")
        ]
    return ". ".join(each.rstrip(".") for each in found)
