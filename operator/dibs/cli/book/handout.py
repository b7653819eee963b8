"""What a team takes away from a booking: what to put on its pods, and its manifest."""

import yaml

from dibs.api import Json, names
from dibs.cli import bookings
from dibs.cli.book import joining
from dibs.model import amounts
from dibs.model.bookings import as_set, records


def for_pods(raw: Json) -> Json:
    """`text` says who may join the Booking, and `yaml` is the part of a pod that makes it wait and join."""
    booking = records.parse(raw)
    if booking.workload:
        text = f"Its pods need nothing: dibs starts {booking.workload_title} in the window."
        return {"text": text, "yaml": ""}
    pod: Json = {"metadata": {"labels": {names.BOOKING: booking.name}}}
    tasks = bookings.tasks(booking)
    if len(tasks) == 1:
        member = bookings.shape(tasks[0], None)
        if devices := {name: value for name, value in member.items() if "/" in name}:
            container = {"name": "main", "resources": {"limits": amounts.render(devices)}}
            pod["spec"] = {"containers": [container]}
        if tolerations := raw["spec"]["tasks"][0]["template"].get("spec", {}).get("tolerations"):
            pod.setdefault("spec", {})["tolerations"] = tolerations
    return {"text": ". ".join(joining.owners(booking)) + ".", "yaml": yaml.safe_dump(pod, sort_keys=False)}


def manifest(raw: Json) -> str:
    """The Booking as YAML that is fit to apply: without what the API server and dibs have noted on it."""
    stored = raw["metadata"]
    annotations = {key: value for key, value in stored.get("annotations", {}).items() if _is_the_users(key)}
    metadata = {key: stored.get(key) for key in ("name", "namespace", "labels")} | {
        "annotations": annotations
    }
    clean = {
        "apiVersion": names.OWN_API_VERSION,
        "kind": "Booking",
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": raw["spec"],
    }
    return yaml.safe_dump(clean, sort_keys=False)


def _is_the_users(annotation: str) -> bool:
    noted = annotation.startswith((f"{names.OWN_GROUP}/", "kubectl.kubernetes.io/"))
    return annotation in as_set.PASSED_ON or not noted
