"""Argo's Rollout, after rollout/templateref.go of August 2026, and its Workflow."""

from dibs.api import Json
from dibs.cli.templates import built_in, related
from dibs.cli.templates.template import Template, Unknown
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.cluster.kinds import Kind

REFERRED_TO = {
    "Deployment": kinds.DEPLOYMENTS,
    "ReplicaSet": Kind("/apis/apps/v1", "replicasets"),
    "PodTemplate": Kind("/api/v1", "podtemplates"),
}


async def rollout(client: Client, workload: Json) -> list[Template]:
    """With `workloadRef`, only the template comes from the other object, and not the count."""
    spec = workload["spec"]
    if not (reference := spec.get("workloadRef")):
        return built_in.replicated(workload)
    kind, name = reference["kind"], reference["name"]
    found = await related.find(client, REFERRED_TO[kind], workload["metadata"]["namespace"], name)
    if found is None:
        raise Unknown(f'its pods come from the {kind} "{name}", which is missing or closed to you')
    return [Template.of("pods", found.get("spec", found)["template"], spec.get("replicas") or 1)]


def workflow(_: Json) -> list[Template]:
    raise Unknown("which of a workflow's steps run at once is decided only as it runs")
