"""TrainJob, after pkg/runtime of Kubeflow Trainer in August 2026. It runs a JobSet of its own name.

If the user cannot read that JobSet, the pods are those of the runtime, with numNodes, resourcesPerNode and
the patches.
"""

import copy

from dibs.api import Json
from dibs.cli.templates import job_set, related
from dibs.cli.templates.template import OtherScheduler, Template, Unknown, container, merged
from dibs.cluster.client import Client
from dibs.cluster.kinds import Kind

JOB_SETS = Kind("/apis/jobset.x-k8s.io/v1alpha2", "jobsets")
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
NODE = "node"  # the name of the training container, and of MPI's workers


async def templates(client: Client, workload: Json) -> list[Template]:
    """From the JobSet, which exists while it is suspended too. Before that, from its runtime."""
    meta, reference = workload["metadata"], workload["spec"]["runtimeRef"]
    kind = reference.get("kind") or "ClusterTrainingRuntime"
    runtimes = Kind(f"/apis/{workload['apiVersion']}", f"{kind.lower()}s")
    where = meta["namespace"] if kind == "TrainingRuntime" else ""
    runtime = await related.find(client, runtimes, where, reference["name"])
    made = await related.find(client, JOB_SETS, meta["namespace"], meta["name"])
    if made and related.controls(workload, made):
        found = job_set.templates(made)
    elif runtime:
        found = job_set.templates(_job_set(workload, runtime["spec"]))
    else:
        cause = f'its pods come from the {kind} "{reference["name"]}", which is missing or closed to you'
        raise Unknown(f"{cause}, and so is its JobSet", [_as_stated(workload["spec"].get("trainer") or {})])
    if runtime and runtime["spec"].get("podGroupPolicy"):
        raise OtherScheduler("the podGroupPolicy of its runtime is for a gang scheduler", found)
    return found


def _as_stated(trainer: Json) -> Template:
    spec = {"containers": [container(NODE, trainer.get("resourcesPerNode") or {})]}
    return Template(NODE, {}, spec, trainer.get("numNodes") or 1)


def _job_set(workload: Json, runtime: Json) -> Json:
    spec, made = workload["spec"], copy.deepcopy(runtime["template"])
    for patch in _patches(spec):
        made = merged(made, patch)
    policy, trainer = runtime.get("mlPolicy") or {}, spec.get("trainer") or {}
    mpi = policy.get("mpi")
    launcher_trains = bool(mpi and mpi.get("runLauncherAsNode"))
    for job in made["spec"]["replicatedJobs"]:
        step = ((job["template"].get("metadata") or {}).get("labels") or {}).get(STEP)
        its, is_mpi_worker = job["template"]["spec"], mpi is not None and job["name"] == NODE
        count = policy.get("numNodes", 1) if step == "trainer" and policy else its.get("parallelism", 1)
        if (nodes := trainer.get("numNodes")) and (step == "trainer" if mpi is None else is_mpi_worker):
            count = max(nodes - launcher_trains, 1)
        its.update(parallelism=count, completions=count)
        if step:
            job["replicas"] = 1
        if step == "trainer" or (is_mpi_worker and launcher_trains):
            for each in its["template"]["spec"]["containers"]:
                if each["name"] == NODE:
                    each["resources"] = merged(each.get("resources"), trainer.get("resourcesPerNode") or {})
    annotations = (made.get("metadata") or {}).get("annotations")
    return {**made, "metadata": {**workload["metadata"], "annotations": annotations}}


def _patches(spec: Json) -> list[Json]:
    """Of the JobSet. Before Trainer 2.2 they were in `annotations` and `podTemplateOverrides`."""
    jobs = [
        {"name": target["name"], "template": {"spec": {"template": each}}}
        for each in spec.get("podTemplateOverrides") or ()
        for target in each["targetJobs"]
    ]
    return [
        {"metadata": {"annotations": spec.get("annotations") or {}}, "spec": {"replicatedJobs": jobs}},
        *(
            (each.get("trainingRuntimeSpec") or {}).get("template") or {}
            for each in spec.get("runtimePatches") or ()
        ),
    ]
