"""Volcano's Job."""

from dibs.api import Json
from dibs.cli.templates.template import OtherScheduler, Template


def job(workload: Json) -> list[Template]:
    tasks = workload["spec"]["tasks"]
    like = [Template.of("pods", each["template"], each.get("replicas", 1)) for each in tasks]
    raise OtherScheduler("a Volcano Job is run by the scheduler volcano", like)
