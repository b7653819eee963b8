"""Bookings: for an amount, or from what `dibs reserve` drafts for a workload."""

from collections.abc import Sequence
from typing import NamedTuple

from dibs.api import Json, durations, names, quantities
from dibs.api.reservation_set import Schedule
from dibs.cli import times
from dibs.cli.errors import Failure
from dibs.cli.templates import exclusive
from dibs.model import Amounts, amounts
from dibs.model.custom_resource import instant

GPU = "nvidia.com/gpu"


class Terms(NamedTuple):
    """All of a booking's time but its start. Lengths are in seconds."""

    length: int
    lead: int | None = None
    at_end: str = ""
    idle: int | None = None

    def opens_at(self, start: float) -> float:
        """When the lead time begins."""
        usual = durations.parse(Schedule.model_fields["lead_time"].default)
        return start - (usual if self.lead is None else self.lead)


def pairs(flag: str, given: Sequence[str], example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in (part for text in given for part in text.split(",")):
        key, equals, value = each.strip().partition("=")
        if not (key and equals):
            raise Failure(f'{flag}: expected a pair such as {example}, not "{each}"')
        if found.setdefault(key, value) != value:
            raise Failure(f"{flag}: {key} is given twice")
    return found


def total(gpus: int | None, resources: Sequence[str]) -> Amounts:
    stated = pairs("--resource", resources, "cpu=32")
    if gpus and GPU in stated:
        raise Failure(f"give --gpus or --resource {GPU}, not both")
    try:
        found = amounts.parse(stated | ({GPU: str(gpus)} if gpus else {}))
    except ValueError as error:
        raise Failure(f"--resource: {error}") from error
    if name := next((name for name, value in found.items() if value <= 0), ""):
        raise Failure(f"--resource: {name} must be more than 0")
    return found


def for_amount(whole: Amounts, nodes: int, selector: dict[str, str]) -> Json:
    """Equal members, in which the namespace's pods come and go."""
    devices = [name for name in whole if "/" in name]
    for name in devices:
        if whole[name] % (nodes * amounts.ONE):
            what = f"{name} {quantities.show(name, whole[name])}"
            raise Failure(f"{what} does not give a whole number for each of --nodes {nodes}")
    units = {name: 1 if name == "cpu" else amounts.ONE for name in whole}
    share = {name: -(-value // (nodes * units[name])) * units[name] for name, value in whole.items()}
    spec: Json = {"containers": [{"name": "pod", "resources": {"requests": amounts.render(share)}}]}
    if devices:
        # Nodes with a device are often tainted with its name, for the pods that request it to tolerate.
        spec["tolerations"] = [
            {"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in devices
        ]
    if selector:
        spec["nodeSelector"] = selector
    tasks = [{"name": "pods", "replicas": nodes, "template": {"spec": spec}}]
    return _booking({}, {"allocateOnce": False, "tasks": tasks})


def from_reservation(manifest: Json) -> Json:
    """The same room for the same pods. It adopts none, as the calendar chooses its nodes."""
    spec, annotations = dict(manifest["spec"]), manifest["metadata"].get("annotations", {})
    if "template" in spec:
        spec["tasks"] = [{"name": "pods", "replicas": 1, "template": spec.pop("template")}]
    spec["tasks"] = [exclusive.among_bookings(task) for task in spec["tasks"]]
    kept = {key: value for key, value in annotations.items() if key != names.ADOPT}
    return _booking({"annotations": kept} if kept else {}, spec)


def on_model(booking: Json, label: str, model: str) -> Json:
    """Only on nodes of this GPU model. Beside tasks with devices, one that has none may be anywhere."""

    def has_devices(task: Json) -> bool:
        spec = task["template"]["spec"]
        return bool(spec.get("resourceClaims")) or any("/" in name for name in amounts.requested(spec))

    def confined(task: Json) -> Json:
        spec = task["template"]["spec"]
        selector = spec.get("nodeSelector") or {}
        if selector.get(label, model) != model:
            raise Failure(f"its node selector asks for the model {selector[label]}, not {model}", "model")
        spec = {**spec, "nodeSelector": {**selector, label: model}}
        return {**task, "template": {**task["template"], "spec": spec}}

    tasks = booking["spec"]["tasks"]
    chosen = [*filter(has_devices, tasks)] or tasks
    tasks = [confined(task) if task in chosen else task for task in tasks]
    return {**booking, "spec": {**booking["spec"], "tasks": tasks}}


def _booking(metadata: Json, spec: Json) -> Json:
    return {"apiVersion": names.OWN_API_VERSION, "kind": "Booking", "metadata": metadata, "spec": spec}


def named(booking: Json, namespace: str, name: str) -> Json:
    return {**booking, "metadata": {"name": name, "namespace": namespace, **booking["metadata"]}}


def scheduled(booking: Json, start: float, terms: Terms) -> Json:
    schedule = {"startsAt": instant(start), "duration": times.duration(terms.length)}
    if terms.lead is not None:
        schedule["leadTime"] = times.duration(terms.lead)
    if terms.at_end:
        schedule["atEnd"] = terms.at_end
    idle = {"idleTimeout": times.duration(terms.idle)} if terms.idle else {}
    rest = {key: value for key, value in booking["spec"].items() if key != "ttl"}
    return {**booking, "spec": {"schedule": schedule, **idle, **rest}}
