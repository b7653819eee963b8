"""JobSet, after pkg/controllers/jobset_controller.go and pkg/webhooks/pod_webhook.go of August 2026."""

from dibs.api import Json
from dibs.api.job_set import JOB_KEY
from dibs.cli.templates import built_in, exclusive
from dibs.cli.templates.template import Template

REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
JOB_INDEX = "jobset.sigs.k8s.io/job-index"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
# With this annotation too, an administrator has labelled and tainted the nodes of each Job beforehand.
BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
NODES_OF_JOB = "alpha.jobset.sigs.k8s.io/namespaced-job"
TAINT = "alpha.jobset.sigs.k8s.io/no-schedule"


def templates(workload: Json) -> list[Template]:
    return [each for job in workload["spec"]["replicatedJobs"] for each in _of_replicated_job(workload, job)]


def _of_replicated_job(workload: Json, job: Json) -> list[Template]:
    [one] = built_in.job(job["template"])
    one = one._replace(name=job["name"]).known_by({REPLICATED_JOB: job["name"]})
    one = one.labelled({"jobset.sigs.k8s.io/jobset-name": workload["metadata"]["name"]})
    if before := [each["name"] for each in job.get("dependsOn") or () if each["status"] == "Complete"]:
        one = one.noting(
            f"{one.name} starts after {', '.join(before)}, but each gets room for the whole time"
        )
    annotations = {
        **(workload["metadata"].get("annotations") or {}),
        **((job["template"].get("metadata") or {}).get("annotations") or {}),
    }
    jobs = job.get("replicas", 1)
    if EXCLUSIVE not in annotations:
        return [one._replace(pods=one.pods * jobs)]
    return [_by_itself(workload["metadata"], one, index, annotations) for index in exclusive.indexes(jobs)]


def _by_itself(meta: Json, one: Template, index: int, annotations: Json) -> Template:
    job = f"{meta['name']}-{one.name}-{index}"
    one = one._replace(name=f"{one.name}-{index}").known_by({JOB_INDEX: str(index)})
    if BY_NODE_SELECTOR in annotations:
        selector = {**(one.spec.get("nodeSelector") or {}), NODES_OF_JOB: f"{meta['namespace']}_{job}"}
        toleration = {"key": TAINT, "operator": "Exists", "effect": "NoSchedule"}
        return one.stating(nodeSelector=selector).adding("tolerations", toleration)
    return exclusive.placed(one, JOB_KEY, f"{meta['namespace']}/{job}", annotations[EXCLUSIVE])
