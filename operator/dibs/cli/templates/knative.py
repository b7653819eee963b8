"""Knative's Service, after pkg/reconciler/revision of August 2026."""

from dibs.api import Json
from dibs.cli.templates import built_in, related
from dibs.cli.templates.template import Template, container
from dibs.cluster import kinds
from dibs.cluster.client import Client

SERVICE, GENERATION = "serving.knative.dev/service", "serving.knative.dev/configurationGeneration"
MIN_SCALE = ("autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale")
PROXY_REQUEST = "queue.sidecar.serving.knative.dev/{}-resource-request"


async def templates(client: Client, workload: Json) -> list[Template]:
    """From its newest revision's Deployment, which exists at a scale of 0 too. Before that, from its spec."""
    made = newest_revisions(await related.listed(client, kinds.DEPLOYMENTS, workload))
    if found := made.get(workload["metadata"]["name"]):
        return [found]
    return [with_proxy(_at_least_min_scale(Template.of("pods", workload["spec"]["template"])))]


def newest_revisions(deployments: list[Json]) -> dict[str, Template]:
    """By the name of their Service."""
    found = (each for deployment in deployments for each in built_in.replicated(deployment))
    revisions = sorted(
        (e for e in found if SERVICE in e.labels), key=lambda e: int(e.labels.get(GENERATION, 0))
    )
    return {each.labels[SERVICE]: _at_least_min_scale(each) for each in revisions}


def with_proxy(template: Template) -> Template:
    """With the container that Knative adds, as large as its default settings make it."""
    annotations = template.metadata.get("annotations") or {}
    stated = {
        name: annotations.get(PROXY_REQUEST.format(name)) for name in ("cpu", "memory", "ephemeral-storage")
    }
    requests = {"cpu": "25m", **{name: value for name, value in stated.items() if value}}
    return template.adding("containers", container("queue-proxy", {"requests": requests}))


def _at_least_min_scale(template: Template) -> Template:
    annotations = template.metadata.get("annotations") or {}
    return template._replace(pods=max(template.pods, *(int(annotations.get(key, 0)) for key in MIN_SCALE)))
