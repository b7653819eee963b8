"""On a full cluster, each pod of a booked workload joins a member of just its size, and none stays idle."""

import pytest

from dibs.model import amounts
from tests.kinds import controllers as c
from tests.kinds import workloads as w
from tests.kinds.cluster import running

WITH_500M = {
    "enableInTreeAutoscaling": True,
    "autoscalerOptions": {"resources": {"requests": {"cpu": "500m"}}},
}
BOUNDED = [
    w.ray_group("least", 1, minReplicas=2),
    w.ray_group("most", 2, replicas=5, maxReplicas=1),
    w.ray_group("none", 8, replicas=0),
    w.ray_group("paused", 8, suspend=True),
]
TWO_JOBS = w.replicated_job("driver", 1, w.template(cpu=1)), w.replicated_job("work", 2, w.template(4), 2)
CASES = {
    "ray-sizes": (w.ray_cluster(w.ray_group("g", 8, numOfHosts=4), **WITH_500M), c.ray_cluster, 5),
    "ray-bounds": (w.ray_cluster(*BOUNDED, enableInTreeAutoscaling=True), c.ray_cluster, 4),
    "rayjob": (w.ray_job(), c.ray_job, 3),
    "rayjob-own-submitter": (w.ray_job(submitterPodTemplate=w.template(cpu=3)), c.ray_job, 3),
    "rayjob-sidecar": (w.ray_job(submissionMode="SidecarMode"), c.ray_job, 2),
    "rayjob-http": (w.ray_job(submissionMode="HTTPMode"), c.ray_job, 2),
    "rayservice": (w.ray_service(), c.ray_service, 2),
    "pytorch-init": (w.pytorch_job(), c.training_operator, 2),
    "tfjob": (w.kubeflow("TFJob", "tfReplicaSpecs", PS=(1, 1), Worker=(2, 8)), c.training_operator, 3),
    "xgboostjob": (
        w.kubeflow("XGBoostJob", "xgbReplicaSpecs", Master=(1, 1), Worker=(1, 2)),
        c.training_operator,
        2,
    ),
    "paddlejob": (w.kubeflow("PaddleJob", "paddleReplicaSpecs", Worker=(2, 2)), c.training_operator, 2),
    "jaxjob": (w.kubeflow("JAXJob", "jaxReplicaSpecs", Worker=(2, 8)), c.training_operator, 2),
    "mpijob-v1": (
        w.kubeflow("MPIJob", "mpiReplicaSpecs", Launcher=(1, 0), Worker=(2, 8)),
        c.training_operator,
        3,
    ),
    "mpijob-v2": (
        w.kubeflow("MPIJob", "mpiReplicaSpecs", "v2beta1", Launcher=(1, 1), Worker=(2, 8)),
        c.mpi_operator,
        3,
    ),
    "jobset": (w.job_set(*TWO_JOBS), c.job_set, 5),
    "lws": (w.leader_worker_set(2, 2), c.leader_worker_set, 4),
    "lws-leader": (w.leader_worker_set(2, 3, w.template(cpu=2)), c.leader_worker_set, 6),
    "spark": (w.spark(), c.spark, 3),
    "rollout": (w.rollout(template=w.template(4)), c.rollout, 2),
}


def book_and_fill(memory, made):
    assert memory.book(made) == "Confirmed"
    memory.fill()


def all_joined(memory, count):
    assert (memory.misfits(), len(memory.pods())) == ([], count)


@pytest.mark.parametrize("case", CASES)
def test_every_pod_joins(memory, case):
    manifest, controller, count = CASES[case]
    book_and_fill(memory, made := memory.make(manifest))
    controller(memory, made)
    all_joined(memory, count)


GPU_HEAD = {"headGroupSpec": {"template": w.template(8)}, "workerGroupSpecs": []}
# Nine tenths of a node are 14400m and 57.6Gi. What a head without GPUs needs comes off that.
WITH_SHARES = {
    "pytorch-init": (*CASES["pytorch-init"], {"cpu": "1800m", "memory": "7372Mi", w.GPU: "1"}),
    "ray-sizes": (*CASES["ray-sizes"], {"cpu": "12900m", "memory": "57Gi", w.GPU: "8"}),
    "ray-autoscaler": (
        w.custom("ray.io/v1", "RayCluster", GPU_HEAD | {"enableInTreeAutoscaling": True}),
        c.ray_cluster,
        1,
        {"cpu": "14400m", "memory": "57Gi", w.GPU: "8"},
    ),
}


@pytest.mark.parametrize("case", WITH_SHARES)
def test_what_a_controller_adds_does_not_cost_gpus_their_share(case):
    manifest, controller, count, held = WITH_SHARES[case]
    with running("aaaa") as memory:  # Ray's head has no node to itself.
        book_and_fill(memory, made := memory.make(manifest))
        holds = (each for each in memory.server.all("pods") if each["metadata"]["namespace"] == "dibs-holds")
        sizes = [amounts.render(amounts.requested(each["spec"])) for each in holds]
        assert [each for each in sizes if w.GPU in each] == [held] * (count - (case == "ray-sizes"))
        controller(memory, made)
        all_joined(memory, count)


@pytest.mark.parametrize("case", WITH_SHARES)
def test_a_reservation_has_no_share_and_still_room_for_what_a_controller_adds(memory, case):
    manifest, controller, count, _ = WITH_SHARES[case]
    memory.reserve(made := memory.make(manifest))
    memory.fill()
    controller(memory, made)
    all_joined(memory, count)


def test_a_trainjob_has_the_pods_of_its_runtime(memory):
    memory.make(w.training_runtime())
    book_and_fill(memory, made := memory.make(w.train_job()))
    c.train_job(memory, made)
    all_joined(memory, 2)


def test_a_rollout_takes_the_template_of_a_deployment_but_not_its_count(memory):
    memory.make(w.deployment("old", w.template(4), 5, {"app": "old"}))
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "old"}
    book_and_fill(memory, made := memory.make(w.rollout(workloadRef=reference)))
    c.rollout(memory, made)
    all_joined(memory, 2)


def test_a_knative_service_has_the_pods_of_its_newest_revision(memory):
    made = memory.make(w.knative_service())
    newest = c.knative_revision(memory, made, 10)
    c.knative_revision(memory, {**made, "spec": {"template": w.template(8)}}, 9)
    c.knative_revision(memory, memory.make(w.knative_service("another", 5)), 11)
    book_and_fill(memory, made)
    c.replicas(memory, newest, newest["spec"]["template"], 2)
    all_joined(memory, 2)


def test_a_knative_service_with_no_revision_yet_has_the_default_proxy(memory):
    book_and_fill(memory, made := memory.make(w.knative_service()))
    revision = c.knative_revision(memory, made)
    c.replicas(memory, revision, revision["spec"]["template"], 2)
    all_joined(memory, 2)


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize("mode", ["Standard", "Knative"])
def test_an_inferenceservice_has_a_task_for_each_component(memory, mode, is_stopped):
    made = memory.make(w.inference_service(mode) | {"status": {"clusterServingRuntimeName": "models"}})
    if is_stopped:
        memory.make(w.serving_runtime("models"))
    else:
        c.kserve_components(memory, made)
    book_and_fill(memory, made)
    for deployment, count in reversed(c.kserve_components(memory, made)):
        c.replicas(memory, deployment, deployment["spec"]["template"], count)
    all_joined(memory, 3)


def test_an_llminferenceservice_has_its_groups_and_its_router(memory):
    made = memory.make(w.llm_inference_service())
    groups = [
        memory.make(w.leader_worker_set(1, size, w.template(size), name=name), made)
        for name, size in (("fit-kserve-mn", 2), ("fit-kserve-mn-prefill", 3))
    ]
    router = memory.make(w.deployment("fit-kserve-router", w.template(cpu=1), 1, {"app": "router"}), made)
    memory.make(w.deployment("unrelated", w.template(8), 1, {"app": "unrelated"}))
    book_and_fill(memory, made)
    c.replicas(memory, router, router["spec"]["template"], 1)
    for each in groups:
        c.leader_worker_set(memory, each)
    all_joined(memory, 6)
