"""InferenceService and LLMInferenceService, after pkg/controller of KServe in August 2026.

Their pods depend on runtimes, presets and ConfigMaps that a team may not read. So this takes the Deployments
and LeaderWorkerSets that KServe has made, if there are any. A service that is stopped has none.

Without them, each component of an InferenceService has minReplicas pods, from its containers or the runtime
that its spec or status names, with the runtime's containers, the queue proxy and the volume of a pvc://
model.
"""

from dibs.api import Json
from dibs.cli.templates import built_in, knative, leader_worker_set, related
from dibs.cli.templates.template import Template, Unknown, container, merged
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.cluster.kinds import Kind

LEADER_WORKER_SETS = Kind("/apis/leaderworkerset.x-k8s.io/v1", "leaderworkersets")
RUNTIMES = Kind("/apis/serving.kserve.io/v1alpha1", "servingruntimes")
CLUSTER_RUNTIMES = RUNTIMES._replace(plural="clusterservingruntimes")
LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io/name"
INFERENCE_SERVICE, MODE = "serving.kserve.io/inferenceservice", "serving.kserve.io/deploymentMode"
# For this annotation, KServe's webhook gives a pod the model's volume, or a container that fetches the model.
MODEL_URI = "internal.serving.kserve.io/storage-initializer-sourceuri"
MAIN_CONTAINER = "kserve-container"
COMPONENTS = ("predictor", "transformer", "explainer")
OF_A_POD = (
    *("containers", "initContainers", "volumes", "resourceClaims", "nodeSelector", "affinity", "tolerations"),
    *("topologySpreadConstraints", "runtimeClassName", "priorityClassName", "schedulerName", "hostNetwork"),
)
# With these fields of a component, KServe adds pods or containers by its own settings.
BY_SETTINGS = ("workerSpec", "logger", "batcher")


async def inference_service(client: Client, workload: Json) -> list[Template]:
    """Each component is a Knative Service or a Deployment, and a predictor's workers are another."""
    name, deployments = (
        workload["metadata"]["name"],
        await related.listed(client, kinds.DEPLOYMENTS, workload),
    )
    found = [_deployment(workload, each) for each in deployments]
    found = [each for each in found if knative.SERVICE not in each.labels]
    for service, each in knative.newest_revisions(deployments).items():
        found.append(each._replace(name=_role(workload, service)).known_by({knative.SERVICE: service}))
    if not (own := [each for each in found if each.labels.get(INFERENCE_SERVICE) == name]):
        own = [await _component(client, workload, each) for each in COMPONENTS if workload["spec"].get(each)]
    return [_with_model_volume(each) for each in own]


async def llm_inference_service(client: Client, workload: Json) -> list[Template]:
    deployments = await related.listed(client, kinds.DEPLOYMENTS, workload)
    found = [_deployment(workload, each) for each in deployments if related.controls(workload, each)]
    for group in await related.listed(client, LEADER_WORKER_SETS, workload):
        name = group["metadata"]["name"]
        for each in leader_worker_set.templates(group) if related.controls(workload, group) else ():
            # The label stays off the template: LeaderWorkerSet's webhook would refuse the dry run.
            selector = each.known_by({LEADER_WORKER_SET: name}).selector
            found.append(each._replace(name=f"{_role(workload, name)}-{each.name}", selector=selector))
    if not found:
        raise _not_made([])
    return found


def _deployment(workload: Json, deployment: Json) -> Template:
    [template] = built_in.replicated(deployment)
    name = _role(workload, deployment["metadata"]["name"])
    return template._replace(name=name, selector=deployment["spec"]["selector"])


async def _component(client: Client, workload: Json, name: str) -> Template:
    """From the spec, where that has the containers or names the runtime that has them."""
    meta, status, part = workload["metadata"], workload.get("status") or {}, workload["spec"][name]
    model, spec = part.get("model") or {}, {key: part[key] for key in OF_A_POD if key in part}
    if model:
        main = {"name": MAIN_CONTAINER, "resources": model.get("resources") or {}}
        spec["containers"] = [main, *spec.get("containers", ())]
    annotations = {**(meta.get("annotations") or {}), **(part.get("annotations") or {})}
    annotations |= {MODEL_URI: model["storageUri"]} if model.get("storageUri") else {}
    labels = {**(meta.get("labels") or {}), **(part.get("labels") or {}), INFERENCE_SERVICE: meta["name"]}
    found = Template(name, {"labels": labels, "annotations": annotations}, spec, part.get("minReplicas") or 1)
    runtime = await _runtime(client, workload, model) if model else {}
    mode = status.get("deploymentMode") or annotations.get(MODE, "Knative")
    if runtime is None or mode == "ModelMesh" or "containers" not in spec or part.keys() & BY_SETTINGS:
        raise _not_made([] if "workerSpec" in part else [found])
    spec = merged({key: runtime[key] for key in OF_A_POD if key in runtime}, spec)
    containers = [container(each.get("name") or MAIN_CONTAINER, {}) | each for each in spec["containers"]]
    found = found._replace(spec=spec).stating(containers=containers).known_by({"component": name})
    return knative.with_proxy(found) if mode in ("Knative", "Serverless") else found


async def _runtime(client: Client, workload: Json, model: Json) -> Json | None:
    status, namespace = workload.get("status") or {}, workload["metadata"]["namespace"]
    name = model.get("runtime") or status.get("servingRuntimeName") or status.get("clusterServingRuntimeName")
    for kind, where in ((RUNTIMES, namespace), (CLUSTER_RUNTIMES, "")) if name else ():
        if found := await related.find(client, kind, where, str(name)):
            return dict(found["spec"])
    return None


def _with_model_volume(template: Template) -> Template:
    scheme, _, path = (template.metadata.get("annotations") or {}).get(MODEL_URI, "").partition("://")
    volume = {"name": "model-claim", "persistentVolumeClaim": {"claimName": path.partition("/")[0]}}
    return template.adding("volumes", volume) if scheme == "pvc" else template


def _role(workload: Json, name: str) -> str:
    return name.removeprefix(f"{workload['metadata']['name']}-")


def _not_made(like: list[Template]) -> Unknown:
    cause = (
        "its pods depend on KServe's runtimes and settings, and KServe has made no Deployment that shows them"
    )
    return Unknown(cause, like, "Try again once it has")
