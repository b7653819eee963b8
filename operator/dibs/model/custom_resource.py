"""What the records of dibs's kinds have in common."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar, Self

from pydantic import ValidationError

from dibs.api import Json, durations, names
from dibs.api.annotations import describe
from dibs.api.maintenance_window import MaintenanceWindowStatus
from dibs.api.reservation import Condition, Phase, ReservationSpec, ReservationStatus
from dibs.api.reservation_queue import ReservationQueueStatus
from dibs.api.reservation_set import ReservationSetSpec, ReservationSetStatus
from dibs.api.selectors import Labels
from dibs.model import pods

DEFAULT_TTL = 24 * 3600
LATEST = 253402300799  # the last second that RFC 3339 can spell in UTC
SKEW_SECONDS = 300  # how far the operator's clock may be behind the API server's
ENDED = (Phase.SUCCEEDED, Phase.EXPIRED, Phase.FAILED)
NO_CONDITION = Condition(type="", status="Unknown")

Status = ReservationStatus | ReservationSetStatus | ReservationQueueStatus | MaintenanceWindowStatus


@dataclass(slots=True)
class CustomResource:
    KIND: ClassVar[str]
    API_VERSION: ClassVar[str] = names.OWN_API_VERSION

    uid: str
    name: str
    version: int
    generation: int
    created: float
    labels: Labels
    status: Status
    namespace: str = ""  # of a Booking
    deleting: bool = False
    job: str = ""  # namespace/name of the Job that it ends with
    starts_workload: str = ""  # Kind/name, for the set of a Booking that names a workload
    # These repeat parts of the status, for the loops over all objects.
    phase: Phase | None = None
    ready: bool = False
    reason: str = ""  # of the Ready condition

    @classmethod
    def begin(cls, raw: Json, model: type[Status]) -> Self:
        """The record, with its metadata and status. The caller reads the spec."""
        meta = raw["metadata"]
        record = cls(
            uid=meta["uid"],
            name=meta["name"],
            version=int(meta["resourceVersion"]),
            generation=meta.get("generation", 0),
            created=pods.timestamp(meta.get("creationTimestamp")),
            labels=meta.get("labels") or {},
            status=_read_status(model, raw.get("status") or {}),
            namespace=meta.get("namespace", ""),
            deleting="deletionTimestamp" in meta,
            job=(meta.get("annotations") or {}).get(names.UNTIL_JOB, ""),
            starts_workload=(meta.get("annotations") or {}).get(names.WORKLOAD, ""),
        )
        ready, record.phase = record.condition("Ready"), getattr(record.status, "phase", None)
        record.ready, record.reason = ready.status == "True", ready.reason or ""
        return record

    @property
    def job_error(self) -> str:
        if not self.job or re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", self.job):
            return ""
        return f'annotation {names.UNTIL_JOB} must be NAMESPACE/NAME, not "{self.job}"'

    @property
    def reference(self) -> Json:
        found = {"apiVersion": self.API_VERSION, "kind": self.KIND, "name": self.name, "uid": self.uid}
        return {**found, "namespace": self.namespace} if self.namespace else found

    @property
    def unanswered(self) -> bool:
        """Whether dibs has yet to write its conditions. Any that are older than the object are a backup's."""
        times = [seconds(said.last_probe_time) for said in self.status.conditions or ()]
        return not times or 0 < max(times) < self.created - SKEW_SECONDS

    @property
    def ended(self) -> bool:
        return self.phase in ENDED

    @property
    def live(self) -> bool:
        return not (self.deleting or self.ended)

    @property
    def queue(self) -> str:
        return self.labels.get(names.QUEUE, "")

    def condition(self, kind: str) -> Condition:
        return next((each for each in self.status.conditions or () if each.type == kind), NO_CONDITION)

    @property
    def message(self) -> str:
        return self.condition("Ready").message or ""

    @property
    def ended_at(self) -> float:
        """The end is the last change of Ready's reason, though its status may have been False before."""
        ready = self.condition("Ready")
        return seconds(ready.last_probe_time or ready.last_transition_time) or self.created


def _read_status(model: type[Status], raw: Json) -> Status:
    """Without the fields that cannot be read, such as a time in the year 0. dibs writes those anew."""
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        bad = {each["loc"][0] for each in error.errors()}
        return model.model_validate({key: value for key, value in raw.items() if key not in bad})


def seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def instant(time: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def spec_error(error: Exception) -> str:
    """What to say on an object whose spec has raised this."""
    if isinstance(error, ValidationError):
        return f"spec.{describe(error)}"
    return str(error) if isinstance(error, ValueError) else f"spec cannot be read: {error!r}"


def deadline(
    spec: ReservationSpec | ReservationSetSpec, created: float, default: float = DEFAULT_TTL
) -> float | None:
    ttl = durations.parse(spec.ttl) if spec.ttl is not None else 0 if spec.expires else default
    ends = [*([created + ttl] if ttl else []), *([seconds(spec.expires)] if spec.expires else [])]
    return min(max(min(ends), 1), LATEST) if ends else None
