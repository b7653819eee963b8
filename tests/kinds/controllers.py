"""What the real controllers and their webhooks make of the workloads in `workloads.py`. It imports no dibs.

Each takes a cluster with `make(manifest, parent)`, `start(pod, parent, webhook)` and `labels_at(pod)`.
"""

import copy
import hashlib

from tests.builders import IMAGE
from tests.fake.api_server import merged
from tests.kinds import workloads
from tests.kinds.workloads import GPU, JOB_SET_EXCLUSIVE, LWS_EXCLUSIVE, custom
from tests.weeks.rules import REQUIRED, annotations_of, name_of

JOB_SET, LWS = "jobset.sigs.k8s.io", "leaderworkerset.sigs.k8s.io"


def _pod(name, template, labels=None, **added):
    pod = merged(copy.deepcopy(template), {"metadata": {"name": name, "labels": labels or {}}})
    for field, containers in added.items():
        pod["spec"][field] = [*pod["spec"].get(field, ()), *containers]
    return {"apiVersion": "v1", "kind": "Pod", **pod}


def _container(name, **requests):
    return {"name": name, "image": IMAGE, "resources": {"requests": requests}}


def _idle(cluster, kind, name, parent):
    """An object between a workload and its pods. On a real cluster it must make no pods of its own."""
    pod = {"metadata": {"labels": {"idle": name}}, **workloads.template()}
    if kind == "Job":
        spec = {"suspend": True, "template": merged(pod, {"spec": {"restartPolicy": "Never"}})}
        return cluster.make(custom("batch/v1", kind, spec, name), parent)
    spec = {"replicas": 0, "selector": {"matchLabels": {"idle": name}}, "template": pod}
    return cluster.make(custom("apps/v1", kind, spec, name), parent)


def ray_cluster(cluster, made, more_in_head=()):
    spec, name = made["spec"], name_of(made)
    sidecars = list(more_in_head)
    if spec.get("enableInTreeAutoscaling"):
        autoscaler = _container("autoscaler", cpu="500m", memory="512Mi")
        sidecars.append(autoscaler | spec.get("autoscalerOptions", {}))
    labels = {"ray.io/cluster": name, "ray.io/node-type": "head", "ray.io/group": "headgroup"}
    cluster.start(_pod(f"{name}-head", spec["headGroupSpec"]["template"], labels, containers=sidecars), made)
    waits = [_container("wait-gcs-ready", cpu="200m", memory="256Mi")]
    for group in spec["workerGroupSpecs"]:
        labels = {"ray.io/cluster": name, "ray.io/node-type": "worker", "ray.io/group": group["groupName"]}
        replicas = sorted([group.get("minReplicas", 0), group["replicas"], group.get("maxReplicas", 99)])[1]
        for index in range(0 if group.get("suspend") else replicas * group.get("numOfHosts", 1)):
            title = f"{name}-{group['groupName']}-worker-{index}"
            cluster.start(_pod(title, group["template"], labels, initContainers=waits), made)


def ray_job(cluster, made):
    mode = made["spec"].get("submissionMode", "K8sJobMode")
    submitter = _container("ray-job-submitter", cpu="500m", memory="200Mi")
    own = cluster.make(custom("ray.io/v1", "RayCluster", made["spec"]["rayClusterSpec"], "fit-abcde"), made)
    ray_cluster(cluster, own, [submitter] if mode == "SidecarMode" else [])
    if mode == "K8sJobMode":
        template = made["spec"].get("submitterPodTemplate", {"spec": {"containers": [submitter]}})
        cluster.start(_pod("fit-x7k2p", template), _idle(cluster, "Job", "fit", made))


def ray_service(cluster, made):
    own = custom("ray.io/v1", "RayCluster", made["spec"]["rayClusterConfig"], "fit-abcde")
    ray_cluster(cluster, cluster.make(own, made))


def training_operator(cluster, made):
    [roles] = made["spec"].values()
    added = {
        ("PyTorchJob", "Worker"): _container("init-pytorch", cpu="50m", memory="10Mi"),
        ("MPIJob", "Launcher"): _container(
            "kubectl", cpu="100m", memory="512Mi", **{"ephemeral-storage": "5Gi"}
        ),
    }
    for role, spec in roles.items():
        first = [added[key]] if (key := (made["kind"], role)) in added else []
        labels = {"training.kubeflow.org/replica-type": role.lower()}
        for index in range(spec["replicas"]):
            cluster.start(
                _pod(f"fit-{role.lower()}-{index}", spec["template"], labels, initContainers=first), made
            )


def mpi_operator(cluster, made):
    for role, spec in made["spec"]["mpiReplicaSpecs"].items():
        parent = _idle(cluster, "Job", "fit-launcher", made) if role == "Launcher" else made
        labels = {"training.kubeflow.org/job-role": role.lower()}
        for index in range(spec["replicas"]):
            cluster.start(_pod(f"fit-{role.lower()}-{index}", spec["template"], labels), parent)


def _hashed(made, name):
    return hashlib.sha1(f"{made['metadata']['namespace']}/{name}".encode()).hexdigest()


def _keep_domain(pod, topology, label, *also, **reach):
    own = pod["metadata"]["labels"][label]
    same = [{"key": label, "operator": "In", "values": [own]}]
    others = [
        {"key": label, "operator": "Exists"},
        {"key": label, "operator": "NotIn", "values": [own]},
        *also,
    ]
    pod["spec"]["affinity"] = {
        kind: {REQUIRED: [{"topologyKey": topology, "labelSelector": {"matchExpressions": rules}, **reach}]}
        for kind, rules in (("podAffinity", same), ("podAntiAffinity", others))
    }


def job_set(cluster, made):
    for replicated in made["spec"]["replicatedJobs"]:
        topology = (annotations_of(made) | annotations_of(replicated["template"])).get(JOB_SET_EXCLUSIVE)
        for index in range(replicated["replicas"]):
            _job_of_set(cluster, made, replicated, index, topology)


def _job_of_set(cluster, made, replicated, index, topology):
    name, spec = f"{name_of(made)}-{replicated['name']}-{index}", replicated["template"]["spec"]
    labels = {
        f"{JOB_SET}/jobset-name": name_of(made),
        f"{JOB_SET}/replicatedjob-name": replicated["name"],
        f"{JOB_SET}/job-index": str(index),
        f"{JOB_SET}/job-key": _hashed(made, name),
    }
    job, started = _idle(cluster, "Job", name, made), []

    def webhook(pod):
        priority = pod["metadata"]["labels"][f"{JOB_SET}/priority"] = str(pod["spec"].get("priority", 0))
        if topology and started:
            pod["spec"]["nodeSelector"] = {topology: cluster.labels_at(started[0])[topology]}
        elif topology:
            equal = {"key": f"{JOB_SET}/priority", "operator": "In", "values": [priority]}
            _keep_domain(pod, topology, f"{JOB_SET}/job-key", equal, namespaceSelector={})

    for number in range(spec["parallelism"]):
        if topology and started and not cluster.labels_at(started[0]):
            return  # The webhook refuses the others until the first has a node.
        started.append(cluster.start(_pod(f"{name}-{number}", spec["template"], labels), job, webhook))


def leader_worker_set(cluster, made):
    leaders = _idle(cluster, "StatefulSet", name_of(made), made)
    for index in range(made["spec"]["replicas"]):
        _group(cluster, made, leaders, index)


def _group(cluster, made, leaders, index):
    group, topology = made["spec"]["leaderWorkerTemplate"], annotations_of(made).get(LWS_EXCLUSIVE)
    name, of_set = f"{name_of(made)}-{index}", {f"{LWS}/name": name_of(made)}
    of_group = {f"{LWS}/group-index": str(index), f"{LWS}/group-key": _hashed(made, name)}

    def for_leader(pod):
        pod["metadata"]["labels"] |= of_group
        if topology:
            _keep_domain(pod, topology, f"{LWS}/group-key")

    def for_worker(pod):
        pod["metadata"]["labels"][f"{LWS}/worker-index"] = name_of(pod).rpartition("-")[2]

    template = group.get("leaderTemplate", group["workerTemplate"])
    leader = cluster.start(_pod(name, template, of_set | {f"{LWS}/worker-index": "0"}), leaders, for_leader)
    workers = _idle(cluster, "StatefulSet", name, leader)
    for number in range(1, group["size"]):
        worker = _pod(f"{name}-{number}", group["workerTemplate"], of_set | of_group)
        if topology:
            worker["spec"]["nodeSelector"] = {topology: cluster.labels_at(leader)[topology]}
        cluster.start(worker, workers, for_worker)


def train_job(cluster, made):
    """With the runtime that `workloads.training_runtime` gives by default."""
    pod = workloads.template(8, name="node", cpu=2)
    nodes = workloads.replicated_job("node", made["spec"]["trainer"]["numNodes"], pod)
    job_set(cluster, cluster.make(workloads.job_set(nodes), made))


def spark(cluster, made):
    """Each has a tenth more memory than its heap, and 384 MiB more at least."""
    driver = {"spec": {"containers": [_container("spark-kubernetes-driver", cpu="1", memory="896Mi")]}}
    executor = _container("spark-kubernetes-executor", cpu="4", memory="9011Mi")
    executor["resources"]["limits"] = {GPU: "1"}
    parent = cluster.start(_pod("fit-driver", driver, {"spark-role": "driver"}), made)
    for index in (1, 2):
        pod = _pod(f"fit-exec-{index}", {"spec": {"containers": [executor]}}, {"spark-role": "executor"})
        cluster.start(pod, parent)


def replicas(cluster, parent, template, count, label="pod-template-hash"):
    name = f"{name_of(parent)}-6d4b9"
    replica_set = _idle(cluster, "ReplicaSet", name, parent)
    for index in range(count):
        cluster.start(_pod(f"{name}-{index}", template, {label: "6d4b9"}), replica_set)


def rollout(cluster, made):
    replicas(cluster, made, workloads.template(4), made["spec"]["replicas"], "rollouts-pod-template-hash")


def knative_revision(cluster, service, generation=1, labels=None):
    """The revision's Deployment, at a scale of 0."""
    name, template = name_of(service), service["spec"]["template"]
    title = f"{name}-{generation:05}"
    configuration = cluster.make(custom(service["apiVersion"], "Configuration", {}, name), service)
    revision = cluster.make(custom(service["apiVersion"], "Revision", {}, title), configuration)
    own = {"serving.knative.dev/revisionUID": revision["metadata"]["uid"]}
    labels = (labels or {}) | own | {"serving.knative.dev/service": name}
    labels["serving.knative.dev/configurationGeneration"] = str(generation)
    pod = {"spec": {"containers": [*template["spec"]["containers"], _container("queue-proxy", cpu="25m")]}}
    annotations = template.get("metadata", {}).get("annotations")
    return cluster.make(
        workloads.deployment(f"{title}-deployment", pod, 0, labels, own, annotations), revision
    )


def kserve_components(cluster, made):
    """Each Deployment with its least replicas. The predictor's CPU and memory are its runtime's."""
    components = {
        "predictor": (workloads.template(1, cpu=1, memory="2Gi"), 2),
        "transformer": (workloads.template(cpu=1), 1),
    }
    found = []
    for component, (pod, count) in components.items():
        name, labels = (
            f"fit-{component}",
            {"serving.kserve.io/inferenceservice": "fit", "component": component},
        )
        if annotations_of(made)["serving.kserve.io/deploymentMode"] == "Knative":
            service = merged(workloads.knative_service(name, count), {"spec": {"template": pod}})
            found.append((knative_revision(cluster, cluster.make(service, made), labels=labels), count))
        else:
            app = {"app": f"isvc.{name}"}
            found.append(
                (cluster.make(workloads.deployment(name, pod, count, labels | app, app), made), count)
            )
    return found
