"""The tasks that are drafted for the less common fields of each kind, and the refusals."""

import pytest

from dibs.cli.errors import Failure
from tests import builders
from tests.fake.api_server import merged
from tests.kinds import controllers as c
from tests.kinds import workloads as w
from tests.kinds.workloads import GPU


def tasks(memory, manifest):
    return {each["name"]: each for each in memory.draft(memory.make(manifest))["spec"]["tasks"]}


def sizes(memory, manifest):
    def size(task):
        requests = task["template"]["spec"]["containers"][0]["resources"]["requests"]
        return task["replicas"], {key: value for key, value in requests.items() if key != "pods"}

    return {name: size(task) for name, task in tasks(memory, manifest).items()}


def changed(manifest, **spec):
    return merged(manifest, {"spec": spec})


def job(**spec):
    return builders.workload("Job", "fit", builders.pod("p", {GPU: 4}, **spec), 3)


STEPS = {"entrypoint": "a", "templates": [{"name": "a", "container": w.template(8)["spec"]["containers"][0]}]}
SUBGROUPS = {"leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology": "rack"}
NO_AMOUNT = "--gpus TOTAL --nodes PODS"
REFUSED = {
    "volcano-job": (w.volcano_job(), "the scheduler volcano", "--gpus 2 --nodes 2"),
    "no-pod-template": (w.train_job(), 'ClusterTrainingRuntime "some-runtime"', "--gpus 16 --nodes 2"),
    "workflow": (w.custom("argoproj.io/v1alpha1", "Workflow", STEPS), "only as it runs", NO_AMOUNT),
    "scheduler": (job(schedulerName="kai-scheduler"), "scheduler kai-scheduler", "--gpus 12 --nodes 3"),
    "multikueue": (
        changed(job(), managedBy="kueue.x-k8s.io/multikueue"),
        "another cluster",
        "--gpus 12 --nodes 3",
    ),
    "ray gang": (
        w.ray_cluster(labels={"volcano.sh/queue-name": "q"}),
        "batch scheduler",
        "--gpus 8 --resource",
    ),
    "ray selector": (w.ray_job(clusterSelector={"ray.io/cluster": "big"}), "Name that RayCluster", NO_AMOUNT),
    "pytorch gang": (
        changed(w.pytorch_job(), runPolicy={"schedulingPolicy": {"queue": "q"}}),
        "gang",
        "--gpus 2 ",
    ),
    "spark scheduler": (
        w.spark(batchScheduler="yunikorn"),
        "scheduler yunikorn",
        "--gpus 2 --resource cpu=8",
    ),
    "spark client": (w.spark(mode="client"), "mode client", NO_AMOUNT),
    "spark files": (w.spark(sparkConfigMap="conf"), "files", NO_AMOUNT),
    "spark size": (changed(w.spark(), driver={"memory": "1.5g"}), '"1.5g" is not a size', NO_AMOUNT),
    "kserve": (w.inference_service("Standard"), "no Deployment", "--gpus 2 --nodes 2"),
    "llm": (w.llm_inference_service(), "no Deployment", NO_AMOUNT),
    "rollout": (
        w.rollout(workloadRef={"kind": "Deployment", "name": "gone"}),
        'Deployment "gone"',
        NO_AMOUNT,
    ),
    "many domains": (w.exclusive_job_set(jobs=17), "17 exclusive domains", NO_AMOUNT),
    "many tasks": (
        w.leader_worker_set(9, 2, w.template(8), {w.LWS_EXCLUSIVE: "p"}),
        "18 tasks",
        "--gpus 144 ",
    ),
    "subgroups": (
        w.leader_worker_set(1, 4, None, SUBGROUPS, subGroupPolicy={"subGroupSize": 2}),
        "subgroups",
        NO_AMOUNT,
    ),
    "unknown": (
        w.custom("example.com/v1", "Thing", {"roles": [{"template": w.template(1)}]}),
        "kind Thing",
        NO_AMOUNT,
    ),
    "unproven": (
        w.custom("example.com/v1", "Thing", {"replicas": 3, "template": w.template(1)}),
        "no pod",
        "--gpus 3 ",
    ),
    "no head": (w.custom("ray.io/v1", "RayCluster", {}), "lacks the field 'headGroupSpec'", NO_AMOUNT),
    "bad count": (
        w.ray_cluster(w.ray_group("g", 1, replicas="two")),
        "cannot read this RayCluster",
        NO_AMOUNT,
    ),
    "bad amount": (w.ray_cluster(w.ray_group("g", "many")), "cannot read this RayCluster", NO_AMOUNT),
    "no pods": (w.job_set(w.replicated_job("a", 1, w.template(1), 0)), "runs no pods", NO_AMOUNT),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_its_cause_and_the_command_for_an_amount(memory, case):
    manifest, cause, amount = REFUSED[case]
    with pytest.raises(Failure) as refusal:
        memory.draft(memory.make(manifest))
    assert cause in str(refusal.value)
    assert f"by amount: kubectl dibs book {amount}" in str(refusal.value)


def test_pods_of_another_scheduler_are_told_that_an_amount_alone_does_not_help(memory):
    with pytest.raises(Failure, match=r"even room booked by amount\. First change it .* Only then"):
        memory.draft(memory.make(w.volcano_job()))


def test_a_scheduler_that_dibs_is_set_up_for_is_taken(memory):
    operator = w.deployment("dibs", w.template(), 1, {"app": "dibs"})
    operator["metadata"]["labels"] = {"app.kubernetes.io/name": "dibs"}
    setting = {"name": "DIBS_KUBE_SCHEDULER_NAMES", "value": '["packer"]'}
    operator["spec"]["template"]["spec"]["containers"][0]["env"] = [setting]
    memory.make(operator)
    assert sizes(memory, job(schedulerName="packer")) == {"pods": (3, {GPU: "4"})}
    memory.user.forbidden.add("deployments")
    with pytest.raises(Failure, match="you may not read its settings"):
        sizes(memory, job(schedulerName="packer"))


def test_an_unknown_kind_is_like_the_pod_that_it_has_made(memory):
    made = memory.make(w.custom("example.com/v1", "Thing", {"replicas": 3, "template": w.template(1)}))
    c.replicas(memory, made, w.template(1, cpu=2), 1)
    assert sizes(memory, made) == {"pods": (3, {"cpu": "2", GPU: "1"})}
    memory.user.forbidden.add("replicasets")
    with pytest.raises(Failure, match="cannot list replicasets"):
        memory.draft(made)


def test_a_scheduler_that_only_its_pods_name_is_refused(memory):
    made = memory.make(w.ray_cluster())

    memory.make(builders.pod("head", schedulerName="volcano", nodeName="n0"), made)
    with pytest.raises(Failure, match="scheduler volcano"):
        memory.draft(made)


def test_several_roles_take_no_other_count(memory):
    with pytest.raises(Failure, match="all 2 pods"):
        memory.draft(memory.make(w.pytorch_job()), replicas=1)


def test_notes_say_what_gets_no_room(memory, capsys):
    cluster = w.ray_cluster(
        w.ray_group("g", 8, replicas=0), w.ray_group("h", 1), enableInTreeAutoscaling=True
    )
    assert list(tasks(memory, cluster)) == ["head", "h"]
    assert "the 0 replicas that group g has now" in capsys.readouterr().err
    assert list(tasks(memory, w.kubeflow("TFJob", "tfReplicaSpecs", PS=(1, 0), Worker=(2, 8)))) == ["worker"]
    assert "ps requests nothing" in capsys.readouterr().err


def test_a_ray_node_has_its_collector_and_on_the_hosts_network_its_metrics_port(memory):
    group = w.ray_group("g", 1, template=w.template(cpu=1, hostNetwork=True))
    found = tasks(memory, w.ray_cluster(group, historyServerOptions={"collectorOptions": {}}))
    [worker] = found["g"]["template"]["spec"]["containers"]
    assert (worker["resources"]["requests"]["cpu"], worker["ports"][0]["hostPort"]) == ("1050m", 8080)


def test_one_job_of_a_set_may_be_exclusive_and_on_nodes_that_are_marked_for_it(memory):
    marks = {w.JOB_SET_EXCLUSIVE: "pool", "alpha.jobset.sigs.k8s.io/node-selector": "true"}
    jobs = w.replicated_job("a", 2, w.template(1), 2), w.replicated_job("b", 2, w.template(8), 2, None, marks)
    found = tasks(memory, w.job_set(*jobs))
    assert {name: each["replicas"] for name, each in found.items()} == {"a": 4, "b-0": 2, "b-1": 2}
    spec = found["b-1"]["template"]["spec"]
    assert spec["nodeSelector"] == {"alpha.jobset.sigs.k8s.io/namespaced-job": "vision_fit-b-1"}
    assert spec["tolerations"][0]["key"] == "alpha.jobset.sigs.k8s.io/no-schedule"


def test_a_team_that_may_not_read_the_runtime_gets_the_trainjobs_jobset(memory):
    memory.make(w.training_runtime())
    memory.make(w.job_set(w.replicated_job("node", 3, w.template(4))), memory.make(w.train_job()))
    memory.user.forbidden.add("clustertrainingruntimes")
    assert sizes(memory, w.train_job()) == {"pods": (3, {GPU: "4"})}


@pytest.mark.parametrize(
    ("as_node", "launcher", "nodes"),
    [
        (True, {"cpu": "2", GPU: "8"}, (2, {"cpu": "2", GPU: "8"})),
        (False, {"cpu": "2", GPU: "8"}, (3, {"cpu": "2"})),
    ],
)
def test_an_mpi_launcher_may_be_one_of_a_trainjobs_nodes(memory, as_node, launcher, nodes):
    steps = w.training_step("launcher", "trainer"), w.training_step("node")
    memory.make(w.training_runtime(*steps, mlPolicy={"numNodes": 1, "mpi": {"runLauncherAsNode": as_node}}))
    assert sizes(memory, w.train_job(3)) == {"launcher": (1, launcher), "node": nodes}


A100 = {"spec": {"nodeSelector": {"gpu": "a100"}, "containers": [{"name": "node", "env": []}]}}
PATCH = {
    "template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": A100}}}]}}
}


@pytest.mark.parametrize(
    "fields",
    [
        {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": PATCH}]},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], **A100}]},
    ],
)
def test_a_trainjob_patches_only_the_job_that_it_names(memory, fields):
    steps = (
        w.training_step("data", "dataset-initializer", "dataset-initializer"),
        w.training_step("node", "trainer"),
    )
    memory.make(w.training_runtime(*steps, kind="TrainingRuntime"))
    manifest = changed(w.train_job(**fields), runtimeRef={"kind": "TrainingRuntime"})
    assert sizes(memory, manifest) == {"data": (1, {"cpu": "2"}), "node": (2, {"cpu": "2", GPU: "8"})}
    selectors = [each["template"]["spec"].get("nodeSelector") for each in tasks(memory, manifest).values()]
    assert selectors == [None, {"gpu": "a100"}]


def test_a_runtime_with_a_gang_scheduler_is_refused(memory):
    memory.make(w.training_runtime(podGroupPolicy={"volcano": {}}))
    with pytest.raises(Failure, match="podGroupPolicy"):
        tasks(memory, w.train_job())


def test_a_model_on_a_volume_keeps_the_room_where_that_is(memory):
    uri = {"internal.serving.kserve.io/storage-initializer-sourceuri": "pvc://models/llama"}
    labels = {"serving.kserve.io/inferenceservice": "fit"}
    memory.make(w.deployment("fit-predictor", w.template(1), 2, labels, annotations=uri))
    [volume] = tasks(memory, w.inference_service("Standard"))["pods"]["template"]["spec"]["volumes"]
    assert volume["persistentVolumeClaim"] == {"claimName": "models"}


BY_CONF = {
    "spark.executor.instances": "3",
    "spark.executor.memory": "2g",
    "spark.executor.memoryOverhead": "512",
    "spark.kubernetes.executor.request.cores": "500m",
    "spark.executor.resource.gpu.amount": "2",
    "spark.executor.resource.gpu.vendor": "nvidia.com",
}
OFF_HEAP = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1g"}


@pytest.mark.parametrize(
    ("fields", "count", "cpu", "memory_size", "gpus"),
    [
        ({"executor": None}, 1, "1", "1408Mi", None),
        ({"executor": None, "sparkConf": BY_CONF}, 3, "500m", "2560Mi", "2"),
        ({"sparkConf": {"spark.executor.memory": "2g", **OFF_HEAP}}, 2, "4", "10035Mi", "1"),
        ({"type": "Python", "sparkConf": {"spark.executor.pyspark.memory": "100"}}, 2, "4", "11568Mi", "1"),
        (
            {"memoryOverheadFactor": "0.5", "dynamicAllocation": {"enabled": True, "minExecutors": 4}},
            4,
            "4",
            "12Gi",
            "1",
        ),
        ({"executor": {"sidecars": w.template(cpu=1)["spec"]["containers"]}}, 2, "5", "9011Mi", "1"),
    ],
)
def test_a_spark_executor_is_as_large_as_spark_makes_it(memory, fields, count, cpu, memory_size, gpus):
    requests = {"cpu": cpu, "memory": memory_size, **({GPU: gpus} if gpus else {})}
    assert sizes(memory, changed(w.spark(), **fields))["executor"] == (count, requests)
