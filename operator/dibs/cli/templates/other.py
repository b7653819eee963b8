"""A kind that dibs does not know. It is taken only if it is like a Deployment, and a pod of it shows so."""

from dibs.api import Json
from dibs.cli import chains
from dibs.cli.connection import Connection
from dibs.cli.templates import built_in, related
from dibs.cli.templates.template import Template, Unknown, scheduler_of
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.model import pods

# Whatever the controller and admission have added to these, the pod shows.
FROM_THE_POD = ("containers", "initContainers", "resources")


async def templates(client: Client, workload: Json) -> list[Template]:
    spec, unknown = workload.get("spec") or {}, f"dibs does not know the kind {workload['kind']}"
    if not (isinstance(spec.get("replicas"), int) and _is_template(spec.get("template"))):
        raise Unknown(f"{unknown}, and without spec.replicas and spec.template it cannot tell its pods")
    [found] = built_in.replicated(workload)
    everyone = await related.listed(client, kinds.PODS, workload)
    cluster = Connection(client, workload["metadata"]["namespace"])
    records, doubt, gap = await chains.pods_of(cluster, workload, map(pods.parse, everyone))
    if gap or (doubt and not records):
        raise Unknown(gap or doubt, [found])
    uids = {pod.uid for pod in records}
    if not (own := [pod for pod in everyone if pod["metadata"]["uid"] in uids]):
        raise Unknown(f"{unknown}, and sees no pod that shows how it makes them", [found])
    newest = max(own, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
    seen = {key: newest["spec"].get(key) for key in FROM_THE_POD}
    return [found.stating(**seen, schedulerName=scheduler_of(newest))._replace(is_admitted=True)]


def _is_template(part: object) -> bool:
    return isinstance(part, dict) and isinstance(spec := part.get("spec"), dict) and "containers" in spec
