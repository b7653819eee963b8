"""A kind that dibs does not know. It is taken only if it is like a Deployment, and a pod of it shows so."""

from dibs.api import Json
from dibs.cli.templates import built_in, related
from dibs.cli.templates.template import Template, Unknown
from dibs.cluster.client import Client

# Whatever the controller and admission have added to these, the pod shows.
FROM_THE_POD = ("containers", "initContainers", "resources")


async def templates(client: Client, workload: Json) -> list[Template]:
    spec, unknown = workload.get("spec") or {}, f"dibs does not know the kind {workload['kind']}"
    if not (isinstance(spec.get("replicas"), int) and _is_template(spec.get("template"))):
        raise Unknown(f"{unknown}, and without spec.replicas and spec.template it cannot tell its pods")
    [found] = built_in.replicated(workload)
    pod, obstacle = await related.newest_pod(client, workload)
    if obstacle or not pod:
        raise Unknown(f"{unknown}, and {obstacle or 'sees no pod that shows how it makes them'}", [found])
    seen = {key: pod["spec"].get(key) for key in FROM_THE_POD}
    return [found.stating(**seen)._replace(is_admitted=True)]


def _is_template(part: object) -> bool:
    return isinstance(part, dict) and isinstance(spec := part.get("spec"), dict) and "containers" in spec
