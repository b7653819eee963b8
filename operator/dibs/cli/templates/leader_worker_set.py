"""LeaderWorkerSet, after pkg/webhooks/pod_webhook.go and pkg/controllers/pod_controller.go of August 2026."""

from dibs.api import Json
from dibs.cli.templates import exclusive
from dibs.cli.templates.template import Template, Unknown

WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"  # 0 on a leader
GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
EXCLUSIVE_SUBGROUPS = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"


def templates(workload: Json) -> list[Template]:
    meta, spec = workload["metadata"], workload["spec"]
    roles, groups = _one_group(spec["leaderWorkerTemplate"]), spec.get("replicas") or 1
    annotations = meta.get("annotations") or {}
    if EXCLUSIVE_SUBGROUPS in annotations and spec["leaderWorkerTemplate"].get("subGroupPolicy"):
        raise Unknown("dibs cannot keep a domain for each of its subgroups")
    if EXCLUSIVE not in annotations:
        return [each._replace(pods=each.pods * groups) for each in roles]
    return [
        exclusive.placed(
            each._replace(name=f"{each.name}-{index}").known_by({GROUP_INDEX: str(index)}),
            exclusive.GROUP_KEY,
            f"{meta['namespace']}/{meta['name']}-{index}",
            annotations[EXCLUSIVE],
        )
        for index in exclusive.indexes(groups)
        for each in roles
    ]


def _one_group(group: Json) -> list[Template]:
    """`size` includes the leader, which is made from the workers' template unless it has its own."""
    size, claims = group.get("size") or 1, tuple(group.get("volumeClaimTemplates") or ())
    worker = Template.of("worker", group["workerTemplate"], size)._replace(claims=claims)
    if not group.get("leaderTemplate"):
        return [worker]
    leader = Template.of("leader", group["leaderTemplate"])._replace(claims=claims)
    no_leader = {"matchExpressions": [{"key": WORKER_INDEX, "operator": "NotIn", "values": ["0"]}]}
    return [leader.known_by({WORKER_INDEX: "0"}), worker._replace(pods=size - 1, selector=no_leader)]
