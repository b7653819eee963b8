"""Why held room would be of no use to a workload of any kind, and would only keep it out.

Another scheduler is a schedulerName or batchScheduler that is in neither schedulerNames nor
kubeSchedulerNames, whose defaults count if the user may not list dibs's Deployment. Ray's labels for a batch
scheduler, a schedulingPolicy and a runtime's podGroupPolicy name one too.
"""

import re

from dibs.api import Json, names, suspension
from dibs.api.reservation_set import MAX_REPLICAS, MAX_TASKS
from dibs.cli.templates.template import OtherScheduler, Template, Unknown
from dibs.model import Config, pod_groups

MULTI_KUEUE = "kueue.x-k8s.io/multikueue"
KUEUE_TOPOLOGY = re.compile(r"kueue\.x-k8s\.io/podset-[a-z-]+-topology(-constraints)?")


def check(workload: Json, found: list[Template], config: Config | None) -> None:
    """`config` is None for a user who may not read dibs's settings."""
    spec = workload["spec"]
    if MULTI_KUEUE in (spec.get("managedBy"), (spec.get("runPolicy") or {}).get("managedBy")):
        raise Unknown("MultiKueue runs its pods in another cluster", found, "Book it in that cluster")
    if suspension.managed_by_kueue(workload):
        _check_topology(found)
    for field in filter((spec.get("scheduling") or {}).get, pod_groups.UNSUPPORTED):
        cause = f"its pod group has {field}, which only kube-scheduler can honour, so its pods would not join"
        raise Unknown(cause, found, f"Take spec.scheduling.{field} out. Then try again")
    known = config or Config()
    for each in found:
        name = each.spec.get("schedulerName") or names.DEFAULT_SCHEDULER
        if not (known.is_kube_scheduler(name) or name in known.scheduler_names):
            doubt = "" if config else " by default (you may not read its settings)"
            cause = f"its pods go to the scheduler {name}, which dibs does not answer to{doubt}"
            raise OtherScheduler(cause, found)
    if len(found) > MAX_TASKS:
        raise Unknown(f"its pods need {len(found)} tasks, and a set has {MAX_TASKS} at most", found)
    if len(found) > 1 and (most := max(each.pods for each in found)) > MAX_REPLICAS:
        raise Unknown(f"it has {most} pods of one role, and a task has {MAX_REPLICAS} at most")


def _check_topology(found: list[Template]) -> None:
    for each in found:
        for key in filter(KUEUE_TOPOLOGY.fullmatch, each.metadata.get("annotations") or ()):
            cause = f"with the annotation {key}, Kueue picks its nodes and counts held room as taken"
            remedy = "Take that out, and keep its pods together by required pod affinity. Then try again"
            raise Unknown(cause, found, remedy)
