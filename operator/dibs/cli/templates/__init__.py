"""The pods that a workload runs: a template for each role, as the workload's controller would make it.

Each file knows one project, and names the release whose source it follows. To add a kind, write a function
from the workload to its templates, and list it in one of the tables here.
"""

import re
from collections.abc import Awaitable, Callable

from dibs.api import Json
from dibs.cli.templates import (
    argo,
    built_in,
    job_set,
    knative,
    kserve,
    kubeflow,
    leader_worker_set,
    other,
    ray,
    spark,
    train_job,
    volcano,
)
from dibs.cli.templates.template import Template, Unknown
from dibs.cluster.client import Client

__all__ = ["Template", "Unknown", "of", "read"]

# By API group and kind. For these, the workload alone tells.
FROM_SPEC: dict[tuple[str, str], Callable[[Json], list[Template]]] = {
    ("", "Pod"): built_in.pod,
    ("apps", "DaemonSet"): built_in.replicated,
    ("apps", "Deployment"): built_in.replicated,
    ("apps", "ReplicaSet"): built_in.replicated,
    ("apps", "StatefulSet"): built_in.replicated,
    ("batch", "Job"): built_in.job,
    ("batch", "CronJob"): built_in.cron_job,
    ("argoproj.io", "Workflow"): argo.workflow,
    ("argoproj.io", "CronWorkflow"): argo.workflow,
    ("batch.volcano.sh", "Job"): volcano.job,
    ("jobset.x-k8s.io", "JobSet"): job_set.templates,
    **{("kubeflow.org", kind): kubeflow.templates for kind in kubeflow.ROLES_FIELD},
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): leader_worker_set.templates,
    ("ray.io", "RayCluster"): ray.cluster,
    ("ray.io", "RayJob"): ray.job,
    ("ray.io", "RayService"): ray.service,
    ("sparkoperator.k8s.io", "SparkApplication"): spark.templates,
}
# For these it takes other objects too.
FROM_CLUSTER: dict[tuple[str, str], Callable[[Client, Json], Awaitable[list[Template]]]] = {
    ("argoproj.io", "Rollout"): argo.rollout,
    ("serving.knative.dev", "Service"): knative.templates,
    ("serving.kserve.io", "InferenceService"): kserve.inference_service,
    ("serving.kserve.io", "LLMInferenceService"): kserve.llm_inference_service,
    ("trainer.kubeflow.org", "TrainJob"): train_job.templates,
}


async def read(client: Client, workload: Json) -> list[Template]:
    """For a workload of any kind. Raises Unknown where it would have to guess."""
    kind = _group_and_kind(workload)
    try:
        if kind in FROM_SPEC:
            return of(workload)
        return _checked(await FROM_CLUSTER.get(kind, other.templates)(client, workload))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # A CRD need not check its objects, and the kind may have changed since the release that dibs knows.
        fault = f"it lacks the field {error}" if isinstance(error, KeyError) else str(error)
        raise Unknown(f"dibs cannot read this {workload['kind']}: {fault}") from error


def of(workload: Json) -> list[Template]:
    """For a kind in FROM_SPEC."""
    return _checked(FROM_SPEC[_group_and_kind(workload)](workload))


def _group_and_kind(workload: Json) -> tuple[str, str]:
    return workload["apiVersion"].rpartition("/")[0], workload["kind"]


def _checked(found: list[Template]) -> list[Template]:
    """Those that have pods, under names that a task may have."""
    if not (found := [each for each in found if each.pods > 0]):
        raise Unknown("it runs no pods as it stands")
    for each in found:
        _ = each.requests  # An amount that cannot be read fails here.
    titles = [re.sub("[^a-z0-9]+", "-", each.name.lower())[:59].strip("-") or "pods" for each in found]
    return [
        each._replace(name=title if titles.count(title) == 1 else f"{title}-{index}")
        for index, (each, title) in enumerate(zip(found, titles, strict=True))
    ]
