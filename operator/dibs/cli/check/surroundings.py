"""Checks of what dibs would work beside: nodes, node autoscalers and other schedulers."""

from collections import Counter

from dibs.api import Json, names
from dibs.cli.check import pools
from dibs.cli.check.access import needing
from dibs.cli.check.findings import Finding, NotChecked, Result, counted
from dibs.cli.check.release import Release
from dibs.cli.check.trials import Trials
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.model import nodes

DRA = "resource.k8s.io"
# Answered from the API server's cache, where a field selector costs no scan of etcd.
CACHED = {"resourceVersion": "0"}


async def gpus_and_nodes(client: Client, trials: Trials, groups: dict[str, str]) -> list[Finding]:
    with needing("list nodes"):
        found = list(map(nodes.parse, await client.items(kinds.NODES.path())))
    findings = []
    given: dict[str, list[Json]] = {}
    for pool, count in pools.group(found).items():
        try:
            if pool.taints and pool.resource not in given:
                given[pool.resource] = await trials.tolerations(pool.resource)
            findings.append(pools.judge(pool, count, given.get(pool.resource, [])))
        except NotChecked as error:
            findings.append(error.finding._replace(message=f"{pool.describe(count)}; {error}"))
    if DRA in groups:
        try:
            with needing("list resourceslices, for GPUs that only DRA serves"):
                slices = await client.items(f"/apis/{groups[DRA]}/resourceslices")
                findings += pools.only_by_dra(found, slices, stable=groups[DRA] == f"{DRA}/v1")
        except NotChecked as error:
            findings.append(error.finding)
    plain = Finding(Result.PASSED, f"{counted(len(found), 'node')}, and no GPUs")
    return (findings or [plain]) + pools.windows(found)


async def autoscalers(client: Client, release: Release, groups: dict[str, str]) -> list[Finding]:
    def seen(name: str, but: str = "") -> Finding:
        holds = "may evict holds" if release.settings.holds_movable else "keeps a node that has a hold"
        return Finding(
            Result.PASSED, f"{name} may add a node for a reservation{but}, and {holds} (holds.movable)"
        )

    not_for_claims = " (with resourceClaims only if its ignoreDRARequests is off)" if DRA in groups else ""
    findings = [seen("Karpenter", not_for_claims)] if "karpenter.sh" in groups else []
    try:
        with needing("list configmaps, for cluster-autoscaler's status"):
            selector = "metadata.name=cluster-autoscaler-status"
            if await client.items(kinds.CONFIG_MAPS.path(), fieldSelector=selector, **CACHED):
                findings.append(seen("cluster-autoscaler"))
    except NotChecked as error:
        findings.append(error.finding)
    return findings or [Finding(Result.PASSED, "no sign of Karpenter or cluster-autoscaler")]


async def schedulers(client: Client, release: Release) -> list[Finding]:
    release.require_known()
    settings = release.settings
    known = {names.DEFAULT_SCHEDULER, *settings.scheduler_names, *settings.kube_scheduler_names}
    selector = ",".join(f"spec.schedulerName!={name}" for name in sorted(known))
    with needing("list pods in all namespaces"):
        pods = await client.items(kinds.PODS.path(), fieldSelector=selector, **CACHED)
    return [
        Finding(
            Result.WARNING,
            f"{name} is the scheduler of {counted(count, 'pod')}, which cannot join a reservation",
            "If that is kube-scheduler by another name, add it to the chart value kubeSchedulerNames",
        )
        for name, count in sorted(Counter(pod["spec"]["schedulerName"] for pod in pods).items())
    ] or [Finding(Result.PASSED, "no pod names a scheduler that dibs does not know")]
