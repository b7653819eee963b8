"""A workload of each kind, as a user would write it."""

from tests.builders import IMAGE

GPU = "nvidia.com/gpu"
JOB_SET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"


def custom(api_version, kind, spec, name="fit", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def template(gpus=0, *, name="main", cpu=None, memory=None, **spec):
    limits = {key: str(value) for key, value in {GPU: gpus, "cpu": cpu, "memory": memory}.items() if value}
    return {"spec": {"containers": [{"name": name, "image": IMAGE, "resources": {"limits": limits}}], **spec}}


def ray_spec(*groups, **fields):
    groups = groups or [ray_group("g", 8)]
    return {"headGroupSpec": {"template": template(cpu=1)}, "workerGroupSpecs": list(groups), **fields}


def ray_group(name, gpus, **fields):
    return {"groupName": name, "replicas": 1, "template": template(gpus), **fields}


def ray_cluster(*groups, labels=None, **fields):
    return custom("ray.io/v1", "RayCluster", ray_spec(*groups, **fields), labels=labels or {})


def ray_job(**fields):
    return custom("ray.io/v1", "RayJob", {"rayClusterSpec": ray_spec(), **fields})


def ray_service():
    return custom("ray.io/v1", "RayService", {"rayClusterConfig": ray_spec()})


def kubeflow(kind, field, version="v1", **roles):
    specs = {name: {"replicas": count, "template": template(gpus)} for name, (count, gpus) in roles.items()}
    return custom(f"kubeflow.org/{version}", kind, {field: specs})


def pytorch_job():
    return kubeflow("PyTorchJob", "pytorchReplicaSpecs", Master=(1, 1), Worker=(1, 1))


def replicated_job(name, pods, pod, replicas=1, labels=None, annotations=None):
    spec = {"parallelism": pods, "completions": pods, "template": pod}
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return {"name": name, "replicas": replicas, "template": {"metadata": metadata, "spec": spec}}


def job_set(*jobs, name="fit", annotations=None):
    spec = {"replicatedJobs": list(jobs)}
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", spec, name, annotations=annotations or {})


def exclusive_job_set(jobs=2, pods=2, gpus=8, name="fit"):
    job = replicated_job("s", pods, template(gpus), jobs)
    return job_set(job, name=name, annotations={JOB_SET_EXCLUSIVE: "pool"})


def leader_worker_set(groups, size, leader=None, annotations=None, name="fit", **fields):
    group = {"size": size, "workerTemplate": template(8), **({"leaderTemplate": leader} if leader else {})}
    spec = {"replicas": groups, "leaderWorkerTemplate": group | fields}
    return custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, name, annotations=annotations or {})


def train_job(nodes=2, **fields):
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: "8"}}}
    spec = {"runtimeRef": {"name": "some-runtime"}, "trainer": trainer, **fields}
    return custom("trainer.kubeflow.org/v1alpha1", "TrainJob", spec)


def training_step(name, step=None, container="node", cpu=2):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step} if step else {}
    return replicated_job(name, 1, template(name=container, cpu=cpu), labels=labels)


def training_runtime(*jobs, kind="ClusterTrainingRuntime", **fields):
    jobs = jobs or [training_step("node", "trainer")]
    spec = {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": {"replicatedJobs": list(jobs)}}}
    return custom("trainer.kubeflow.org/v1alpha1", kind, spec | fields, "some-runtime")


def spark(**fields):
    driver = {"cores": 1, "memory": "512m"}
    executor = {"instances": 2, "cores": 4, "memory": "8g", "gpu": {"name": GPU, "quantity": 1}}
    spec = {"type": "Scala", "mode": "cluster", "driver": driver, "executor": executor}
    return custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec | fields)


def rollout(**fields):
    return custom("argoproj.io/v1alpha1", "Rollout", {"replicas": 2, **fields})


def deployment(name, pod, replicas, labels, selector=None, annotations=None):
    pod = {**pod, "metadata": {"labels": labels, "annotations": annotations or {}}}
    spec = {"replicas": replicas, "selector": {"matchLabels": selector or labels}, "template": pod}
    return custom("apps/v1", "Deployment", spec, name)


def knative_service(name="fit", least=2):
    pod = template(1) | {"metadata": {"annotations": {"autoscaling.knative.dev/min-scale": str(least)}}}
    return custom("serving.knative.dev/v1", "Service", {"template": pod}, name)


def inference_service(mode):
    model = {"modelFormat": {"name": "huggingface"}, "resources": {"limits": {GPU: "1"}}}
    spec = {"predictor": {"minReplicas": 2, "model": model}, "transformer": template(cpu=1)["spec"]}
    annotations = {"serving.kserve.io/deploymentMode": mode}
    return custom("serving.kserve.io/v1beta1", "InferenceService", spec, annotations=annotations)


def serving_runtime(name):
    spec = template(name="kserve-container", cpu=1, memory="2Gi")["spec"]
    return custom("serving.kserve.io/v1alpha1", "ClusterServingRuntime", spec, name)


def llm_inference_service():
    spec = {"model": {"uri": "pvc://models"}, "parallelism": {"data": 2}, "worker": template(8)["spec"]}
    return custom("serving.kserve.io/v1alpha2", "LLMInferenceService", spec)


def volcano_job():
    tasks = [{"name": "t", "replicas": 2, "template": template(1)}]
    return custom("batch.volcano.sh/v1alpha1", "Job", {"schedulerName": "volcano", "tasks": tasks})
