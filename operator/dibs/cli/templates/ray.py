"""RayCluster, RayJob and RayService, after ray-operator/controllers/ray of KubeRay 1.7.

A worker group has `replicas` within its bounds, times numOfHosts. The autoscaler, the history collector and
the workers' init container count too. A RayJob's submitter is a pod in K8sJobMode, and a container of the
head in SidecarMode.
"""

from dibs.api import Json
from dibs.cli.templates.template import OtherScheduler, Template, Unknown, container

NODE_TYPE, GROUP = "ray.io/node-type", "ray.io/group"
# The containers that KubeRay adds, unless the workload states other resources for them.
AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}}
COLLECTOR = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}
SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
WAIT_FOR_HEAD = {"limits": {"cpu": "200m", "memory": "256Mi"}}
METRICS_PORT = {"name": "metrics", "containerPort": 8080}
# The operator's own flag picks a batch scheduler. Only these labels of a workload show that it has one.
FOR_BATCH_SCHEDULER = (
    "ray.io/scheduler-name",
    "ray.io/gang-scheduling-enabled",
    "volcano.sh/queue-name",
    "kai.scheduler/queue",
    "yunikorn.apache.org/app-id",
)


def cluster(workload: Json) -> list[Template]:
    return _head_and_workers(workload, workload["spec"])


def service(workload: Json) -> list[Template]:
    return _head_and_workers(workload, workload["spec"]["rayClusterConfig"])


def job(workload: Json) -> list[Template]:
    spec = workload["spec"]
    if spec.get("clusterSelector"):
        raise Unknown("it runs on a RayCluster that exists already", first="Name that RayCluster")
    head, *workers = _head_and_workers(workload, spec["rayClusterSpec"])
    submits = container("ray-job-submitter", SUBMITTER)
    match spec.get("submissionMode") or "K8sJobMode":
        case "SidecarMode":
            return [head.adding("containers", submits), *workers]
        case "K8sJobMode":
            raw = spec.get("submitterPodTemplate") or {"spec": {"containers": [submits]}}
            no_node = {"matchExpressions": [{"key": NODE_TYPE, "operator": "DoesNotExist"}]}
            return [head, *workers, Template.of("submitter", raw)._replace(selector=no_node)]
    return [head, *workers]


def _head_and_workers(workload: Json, spec: Json) -> list[Template]:
    head = _node("head", spec["headGroupSpec"], spec).known_by({NODE_TYPE: "head", GROUP: "headgroup"})
    groups = [each for each in spec.get("workerGroupSpecs") or () if not each.get("suspend")]
    if spec.get("enableInTreeAutoscaling"):
        head = head.adding("containers", _added("autoscaler", spec.get("autoscalerOptions"), AUTOSCALER))
        for each in groups:
            if _replicas(each) != each.get("maxReplicas"):
                now = f"this is for the {_replicas(each)} replicas that group {each['groupName']} has now"
                head = head.noting(f"{now}, and not for those that Ray's autoscaler may add")
    found = [head, *(_workers(each, spec) for each in groups)]
    labels = workload["metadata"].get("labels") or {}
    if label := next((each for each in FOR_BATCH_SCHEDULER if each in labels), ""):
        raise OtherScheduler(f"its label {label} is for a batch scheduler", found)
    return found


def _workers(group: Json, spec: Json) -> Template:
    name = group["groupName"]
    found = _node(name, group, spec).known_by({NODE_TYPE: "worker", GROUP: name})
    found = found.adding("initContainers", container("wait-gcs-ready", WAIT_FOR_HEAD))
    return found._replace(pods=_replicas(group) * group.get("numOfHosts", 1))


def _replicas(group: Json) -> int:
    wanted: int = max(group.get("replicas") or 0, group.get("minReplicas") or 0)
    return min(wanted, group.get("maxReplicas", wanted))


def _node(name: str, group: Json, spec: Json) -> Template:
    found = Template.of(name, group["template"]).labelled(group.get("labels") or {})
    first, *rest = found.spec["containers"]
    ports = first.get("ports") or []
    if found.spec.get("hostNetwork") and all(each.get("name") != METRICS_PORT["name"] for each in ports):
        found = found.stating(containers=[{**first, "ports": [*ports, METRICS_PORT]}, *rest])
    options = (spec.get("historyServerOptions") or {}).get("collectorOptions")
    return found if options is None else found.adding("containers", _added("collector", options, COLLECTOR))


def _added(name: str, options: Json | None, default: Json) -> Json:
    return container(name, (options or {}).get("resources", default))
