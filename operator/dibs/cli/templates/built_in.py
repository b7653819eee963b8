"""Kubernetes' own workloads. One that is scaled to 0 counts as 1, since its room is wanted for later."""

from dibs.api import Json
from dibs.cli.templates.template import Template, scheduler_of
from dibs.model import protection


def pod(workload: Json) -> list[Template]:
    found = Template("pods", workload["metadata"], protection.own_spec(workload), is_admitted=True)
    return [found.stating(schedulerName=scheduler_of(workload))]


def replicated(workload: Json) -> list[Template]:
    spec = workload["spec"]
    found = Template.of("pods", spec["template"], spec.get("replicas") or 1)
    return [found._replace(claims=tuple(spec.get("volumeClaimTemplates") or ()))]


def job(workload: Json) -> list[Template]:
    spec = workload["spec"]
    at_once = spec.get("parallelism") or 1
    return [Template.of("pods", spec["template"], min(at_once, spec.get("completions") or at_once))]


def cron_job(workload: Json) -> list[Template]:
    return job(workload["spec"]["jobTemplate"])
