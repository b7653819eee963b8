"""What admission makes of a workload's pod, by a dry run: LimitRange defaults, sidecars, tolerations."""

from dibs.api import Json
from dibs.cli import targets
from dibs.cli.connection import Connection
from dibs.cli.errors import warn
from dibs.cli.templates import Template
from dibs.cli.templates.template import scheduler_of
from dibs.cluster.client import ApiError

ADMITTED = ("containers", "initContainers", "resources", "nodeSelector", "affinity", "tolerations")


async def admitted(cluster: Connection, workload: Json, template: Template) -> Template:
    """The template as admission leaves its pods, or as it is if the dry run is refused."""
    if template.is_admitted:
        return template
    meta, claims = workload["metadata"], [each["metadata"]["name"] for each in template.claims]
    volumes = [
        *(each for each in template.spec.get("volumes") or () if each["name"] not in claims),
        *({"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims),
    ]
    marks = {"labels": template.labels, "annotations": template.metadata.get("annotations")}
    pod = {
        "metadata": {"generateName": "dibs-trial-", **marks},
        "spec": {**template.spec, "volumes": volumes},
    }
    try:
        made = await cluster.client.create(targets.POD.path(meta["namespace"]), pod, dryRun="All")
    except ApiError as error:
        warn(f"this leaves out what admission adds to its pods, as a dry run of one was refused: {error}")
        return template
    changed = {key: made["spec"][key] for key in ADMITTED if key in made["spec"]}
    return template.stating(**changed, schedulerName=scheduler_of(made))
