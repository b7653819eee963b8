"""Knative's Service, and KServe's InferenceService and LLMInferenceService.

Their pods depend on runtimes, presets and ConfigMaps that a team may not read. So this takes the Deployments
and LeaderWorkerSets that their controllers have made, which exist at a scale of 0 too.
"""

from dibs.api import Json
from dibs.cli.templates import built_in, leader_worker_set, related
from dibs.cli.templates.template import Template, Unknown
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.cluster.kinds import Kind

LEADER_WORKER_SETS = Kind("/apis/leaderworkerset.x-k8s.io/v1", "leaderworkersets")
LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io/name"
INFERENCE_SERVICE = "serving.kserve.io/inferenceservice"
SERVICE, GENERATION = "serving.knative.dev/service", "serving.knative.dev/configurationGeneration"
MIN_SCALE = ("autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale")


async def knative_service(client: Client, workload: Json) -> list[Template]:
    deployments = await related.listed(client, kinds.DEPLOYMENTS, workload)
    own = [each for each in deployments if _labels(each).get(SERVICE) == workload["metadata"]["name"]]
    return _any(workload, _newest_revisions(workload, own))


async def inference_service(client: Client, workload: Json) -> list[Template]:
    """Each component is a Knative Service or a Deployment, and a predictor's workers are another."""
    deployments = await related.listed(client, kinds.DEPLOYMENTS, workload)
    own = [
        each for each in deployments if _labels(each).get(INFERENCE_SERVICE) == workload["metadata"]["name"]
    ]
    plain = [_deployment(workload, each) for each in own if SERVICE not in _labels(each)]
    revisions = _newest_revisions(workload, [each for each in own if SERVICE in _labels(each)])
    return _any(workload, [*plain, *revisions])


async def llm_inference_service(client: Client, workload: Json) -> list[Template]:
    deployments = await related.listed(client, kinds.DEPLOYMENTS, workload)
    found = [_deployment(workload, each) for each in deployments if related.controls(workload, each)]
    for group in await related.listed(client, LEADER_WORKER_SETS, workload):
        name = group["metadata"]["name"]
        for each in leader_worker_set.templates(group) if related.controls(workload, group) else ():
            # The label stays off the template: LeaderWorkerSet's webhook would refuse the dry run.
            selector = each.known_by({LEADER_WORKER_SET: name}).selector
            found.append(each._replace(name=f"{_role(workload, name)}-{each.name}", selector=selector))
    return _any(workload, found)


def _newest_revisions(workload: Json, deployments: list[Json]) -> list[Template]:
    """A Knative Service has a Deployment for each of its revisions."""
    oldest_first = sorted(deployments, key=lambda each: int(_labels(each)[GENERATION]))
    found = []
    for service, deployment in {_labels(each)[SERVICE]: each for each in oldest_first}.items():
        [template] = built_in.replicated(deployment)
        annotations = template.metadata.get("annotations") or {}
        pods = max(template.pods, *(int(annotations.get(key, 0)) for key in MIN_SCALE))
        found.append(template._replace(name=_role(workload, service), pods=pods).known_by({SERVICE: service}))
    return found


def _deployment(workload: Json, deployment: Json) -> Template:
    [template] = built_in.replicated(deployment)
    name = _role(workload, deployment["metadata"]["name"])
    return template._replace(name=name, selector=deployment["spec"]["selector"])


def _labels(deployment: Json) -> Json:
    return (deployment["spec"]["template"].get("metadata") or {}).get("labels") or {}


def _role(workload: Json, name: str) -> str:
    return name.removeprefix(f"{workload['metadata']['name']}-")


def _any(workload: Json, found: list[Template]) -> list[Template]:
    if not found:
        cause = f"the controller of this {workload['kind']} has made no Deployment that shows its pods"
        raise Unknown(cause, first="Try again once it has")
    return found
