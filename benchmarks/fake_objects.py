"""Made-up objects with the shape and the bulk of those in a production cluster."""

import hashlib
import random
import time
import uuid

from dibs.api import names
from dibs.api.names import Json
from dibs.model.custom_resource import instant

NAMESPACES = 200
GPU, GPUS_PER_NODE = "nvidia.com/gpu", 8
CREATED = instant(time.time() - 3600)
POD_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
NODE_CONDITIONS = {"MemoryPressure": False, "DiskPressure": False, "PIDPressure": False, "Ready": True}


def digest(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()


def uid(seed: str) -> str:
    return str(uuid.UUID(digest(seed)[:32]))


def identity(name: str) -> Json:
    return {"name": name, "uid": uid(name), "resourceVersion": "1", "creationTimestamp": CREATED}


def managed(obj: Json, manager: str) -> Json:
    """Add managedFields that mirror the object, as the API server's do."""

    def fields(value: object) -> Json:
        if isinstance(value, dict):
            return {f"f:{key}": fields(each) for key, each in value.items()}
        if isinstance(value, list):
            keyed = [(key, each) for each in value for key in ("name", "type") if key in each]
            return {f'k:{{"{key}":"{each[key]}"}}': {".": {}, **fields(each)} for key, each in keyed}
        return {}

    entry = {"manager": manager, "operation": "Update", "time": CREATED, "fieldsType": "FieldsV1"}
    obj["metadata"]["managedFields"] = [
        {**entry, "fieldsV1": fields({"spec": obj["spec"]})},
        {**entry, "fieldsV1": fields({"status": {"conditions": obj["status"]["conditions"]}})},
    ]
    return obj


def namespace(name: str) -> Json:
    return {"metadata": {**identity(name), "labels": {"kubernetes.io/metadata.name": name}}}


def node_name(number: int) -> str:
    return f"worker-{number:05}.region-1.compute.internal"


def node(number: int, gpus: bool = False) -> Json:
    name = node_name(number)
    labels = {
        names.HOSTNAME: name,
        **{f"{prefix}kubernetes.io/arch": "amd64" for prefix in ("", "beta.")},
        **{f"{prefix}kubernetes.io/os": "linux" for prefix in ("", "beta.")},
        "node.kubernetes.io/instance-type": f"general-{number % 6}",
        "topology.kubernetes.io/region": "region-1",
        "topology.kubernetes.io/zone": f"region-1{'abc'[number % 3]}",
        **{f"example.com/pool-{key}": f"{key}-{number % 20}" for key in ("name", "image", "team", "cost")},
    }
    memory = f"{527_000_000 + 4 * (number % 50)}Ki"
    amounts = {"cpu": "128", "memory": memory, "ephemeral-storage": "500Gi", "pods": "110"}
    if gpus:
        amounts[GPU] = str(GPUS_PER_NODE)
    images = [f"registry.example.com/apps/app-{(number + n) % 1000}" for n in range(30)]
    times = {"lastHeartbeatTime": CREATED, "lastTransitionTime": CREATED}
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": [
            {"type": kind, "status": str(true), "reason": f"Kubelet{kind}", **times}
            for kind, true in NODE_CONDITIONS.items()
        ],
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {"machineID": digest(name)[:32], "bootID": uid(name), "osImage": "Debian GNU/Linux 12"},
        "images": [{"names": [f"{i}@sha256:{digest(i)}", f"{i}:1.0"], "sizeBytes": 10**8} for i in images],
    }
    spec = {"providerID": f"example:///{uid(name)}"}
    return managed(
        {"metadata": {**identity(name), "labels": labels}, "spec": spec, "status": status}, "kubelet"
    )


def container(name: str, choose: random.Random, variables: int) -> Json:
    requests = {"cpu": f"{50 * choose.randint(1, 40)}m", "memory": f"{64 * choose.randint(1, 64)}Mi"}
    return {
        "name": name,
        "image": f"registry.example.com/apps/{name}:1.{choose.randint(0, 99)}",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": f"{choose.getrandbits(96):x}"} for n in range(variables)],
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "volumeMounts": [{"name": each, "mountPath": f"/var/run/{each}"} for each in ("config", "token")],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    }


def running(spec: Json, address: str) -> Json:
    return {
        "phase": "Running",
        "conditions": [
            {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": CREATED}
            for kind in POD_CONDITIONS
        ],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": CREATED,
        "containerStatuses": [
            {
                "name": each["name"],
                "state": {"running": {"startedAt": CREATED}},
                "ready": True,
                "restartCount": 0,
                "image": each["image"],
                "imageID": f"{each['image']}@sha256:{digest(each['image'])}",
                "containerID": f"containerd://{digest(each['name'])}",
                "allocatedResources": each["resources"]["requests"],
                "resources": each["resources"],
            }
            for each in spec["containers"]
        ],
        "qosClass": "Burstable",
    }


def pod(workload: int, replica: str, uid: str, version: str, node: str, address: str) -> Json:
    """Of the workloads, a quarter have a sidecar, a tenth are StatefulSets and a tenth repel themselves."""
    choose, app = random.Random(workload), f"app-{workload}"
    revision = digest(app)[:10]
    labels = {"app": app, "app.kubernetes.io/version": f"1.{workload % 40}", "team": f"t{workload % 200}"}
    if workload % 10 == 1:
        kind, owner = "StatefulSet", app
        labels["statefulset.kubernetes.io/pod-name"] = f"{app}-{replica}"
        labels["apps.kubernetes.io/pod-index"] = replica
    else:
        kind, owner = "ReplicaSet", f"{app}-{revision}"
        labels["pod-template-hash"] = revision
    containers = [container(app, choose, choose.randint(5, 16))]
    if workload % 4 == 0:
        containers.append(container("proxy", random.Random(0), 2))
    token = {"sources": [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]}
    spec = {
        "volumes": [{"name": "config", "configMap": {"name": app}}, {"name": "token", "projected": token}],
        "containers": containers,
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "serviceAccountName": app,
        "nodeName": node,
        "schedulerName": names.DEFAULT_SCHEDULER,
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
        "priority": 0,
    }
    if workload % 10 == 2:
        term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": names.HOSTNAME}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    controller = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": identity(owner)["uid"]}
    metadata = {
        "name": f"{owner}-{replica}",
        "namespace": f"team-{workload % NAMESPACES}",
        "uid": uid,
        "resourceVersion": version,
        "creationTimestamp": CREATED,
        "labels": labels,
        "annotations": {"checksum/config": digest(app), "prometheus.io/scrape": "true"},
        "ownerReferences": [{**controller, "controller": True, "blockOwnerDeletion": True}],
    }
    status = running(spec, address)
    return managed({"metadata": metadata, "spec": spec, "status": status}, "kube-controller-manager")


def reservation(number: int, workload: int) -> Json:
    """Room for the next run of a workload's job."""
    space, labels = f"team-{workload % NAMESPACES}", {"app": f"job-{workload}"}
    resources = container("job", random.Random(workload), 0)["resources"]
    template = {
        "metadata": {"namespace": space, "labels": labels},
        "spec": {"containers": [{"name": "job", "resources": resources}]},
    }
    owners = [{"object": {"namespace": space}, "labelSelector": {"matchLabels": labels}}]
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Reservation",
        "metadata": {**identity(f"reservation-{number}"), "generation": 1},
        "spec": {"ttl": "24h", "allocateOnce": True, "owners": owners, "template": template},
    }
