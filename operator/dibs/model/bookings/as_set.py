"""The ReservationSet behind a Booking. All that it names is confined to the Booking's namespace."""

import hashlib
from datetime import datetime

from pydantic import AwareDatetime, TypeAdapter

from dibs.api import Json, job_set, names
from dibs.api.reservation_set import ReservationSetSpec
from dibs.api.selectors import Requirement
from dibs.model import bounds, terms
from dibs.model.custom_resource import DEFAULT_TTL, deadline, instant

PASSED_ON = (
    names.MOVABLE,
    names.PACK,
    names.PROTECT_OWNERS,
    names.RECLAIM_WITHIN,
    names.RESTRICTED_OPTIONS,
    names.UNTIL_JOB,
)
REFUSED = (names.ADOPT, names.PREEMPTIBLE, *names.UNSUPPORTED)
# The length of the window of a booking that has no end: a hundred years.
ENDLESS_SECONDS = 876_000 * 3600
ALSO_EXCLUSIVE = Requirement(job_set.EXCLUSIVE, "Exists")
_TIME: TypeAdapter[datetime] = TypeAdapter(AwareDatetime)


def name(namespace: str, booking: str, uid: str) -> str:
    return f"{f'{namespace}-{booking}'[:54].rstrip('-.')}-{hashlib.sha256(uid.encode()).hexdigest()[:8]}"


def expiry(spec: Json) -> datetime | None:
    return _TIME.validate_python(spec["expires"]) if "expires" in spec else None


def manifest(booking: Json, created: float) -> Json:
    """Raises ValueError for what a Booking may not say."""
    meta, (spec, error) = booking["metadata"], bounds.read(booking["spec"])
    namespace, annotations = meta["namespace"], meta.get("annotations") or {}
    if error:
        raise ValueError(error)
    if spec.get("replenish"):
        raise ValueError("spec.replenish would take more than was booked: set allocateOnce to false instead")
    if key := next((each for each in REFUSED if each in annotations), ""):
        raise ValueError(f"annotation {key} does not work on a Booking: remove it")
    passed_on = {key: annotations[key] for key in PASSED_ON if key in annotations}
    if job := passed_on.get(names.UNTIL_JOB):
        where, _, job = job.rpartition("/")
        _own(f"annotation {names.UNTIL_JOB}", where, namespace)
        passed_on[names.UNTIL_JOB] = f"{namespace}/{job}"
    if workload := spec.get("workload"):
        passed_on[names.WORKLOAD] = f"{workload['kind']}/{workload['name']}"
    set_spec = {
        **_timed(spec, created),
        "owners": _owners(spec.get("owners") or [{}], namespace),
        "tasks": _tasks(spec, namespace),
    }
    return of(namespace, meta["name"], meta["uid"], {names.PROTECT_OWNERS: "true", **passed_on}, set_spec)


def of(namespace: str, booking: str, uid: str, annotations: Json, spec: Json) -> Json:
    """The manifest of this Booking's set."""
    labels = {names.BOOKING: booking, names.BOOKING_NAMESPACE: namespace, names.BOOKING_UID: uid}
    return {
        "apiVersion": names.OWN_API_VERSION,
        "kind": "ReservationSet",
        "metadata": {"name": name(namespace, booking, uid), "labels": labels, "annotations": annotations},
        "spec": spec,
    }


def _own(what: str, named: str | None, namespace: str) -> None:
    if named and named != namespace:
        raise ValueError(f"{what} names the namespace {named}, but a Booking is confined to its own")


def _owners(entries: list[Json], namespace: str) -> list[Json]:
    for entry in entries:
        for part in ("object", "controller"):
            _own("an owner", entry.get(part, {}).get("namespace"), namespace)
    return [{**entry, "object": {**entry.get("object", {}), "namespace": namespace}} for entry in entries]


def _tasks(spec: Json, namespace: str) -> list[Json]:
    found = []
    for task in spec["tasks"]:
        template, what = task["template"], f"task {task['name']}"
        metadata = template.get("metadata", {})
        _own(f"{what}: its template", metadata.get("namespace"), namespace)
        for kind in ("podAffinity", "podAntiAffinity"):
            try:
                required = terms.required(template.get("spec", {}), kind, namespace, {})
            except (AttributeError, KeyError, TypeError):  # The API server does not check this part.
                raise ValueError(f"{what}: its template has no valid {kind}") from None
            for term in required:
                if kind == "podAntiAffinity" and ALSO_EXCLUSIVE in (term.selector or ()):
                    continue
                by_label = ["of a namespaceSelector"] if term.namespace_selector is not None else []
                for named in (*term.namespaces, *by_label):
                    _own(f"{what}: its {kind}", named, namespace)
        own = {"owners": _owners(task["owners"], namespace)} if "owners" in task else {}
        replicas = {"replicas": spec["replicas"]} if "replicas" in spec else {}
        template = {**template, "metadata": {**metadata, "namespace": namespace}}
        found.append({**task, **own, **replicas, "template": template})
    return found


def _timed(spec: Json, created: float) -> Json:
    """The spec with a schedule, and with no time that would count from the set's own creation."""
    limits = ReservationSetSpec.model_construct(tasks=[], ttl=spec.get("ttl"), expires=expiry(spec))
    end = deadline(limits, created, 0 if "schedule" in spec else DEFAULT_TTL)
    rest = {
        key: value for key, value in spec.items() if key not in ("ttl", "expires", "replicas", "workload")
    }
    if "schedule" in spec:
        return {**rest, **({"expires": instant(end)} if end else {})}
    seconds = max(min(end - created, ENDLESS_SECONDS), 1) if end else ENDLESS_SECONDS
    return {
        **rest,
        "schedule": {"startsAt": instant(created), "duration": f"{seconds:.0f}s", "leadTime": "0s"},
    }
