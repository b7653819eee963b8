"""Slim records of bookings."""

import logging
from dataclasses import dataclass, replace

import orjson

from dibs.api import Json, limits, names
from dibs.api.booking import BookingStatus, WorkloadReference
from dibs.api.place_in_line import PlaceInLine
from dibs.model import bounds, owner_matcher, reservations, schedules, sets
from dibs.model.bookings import as_set, places
from dibs.model.custom_resource import CustomResource, seconds, spec_error
from dibs.model.owner_matcher import Rule
from dibs.model.schedules import Times
from dibs.model.sets import ReservationSet

log = logging.getLogger(__name__)

# Larger owner rules are not kept. They only serve to tell a waiting pod of a Booking that was refused.
RULES_BYTES = 2**10
ERROR_LENGTH = 1000


@dataclass(slots=True)
class Booking(CustomResource):
    KIND = "Booking"

    status: BookingStatus
    source: bytes = b""  # the manifest of its set as JSON, without a queue. The operator may drop it
    size: int = 0  # of its spec and of the annotations that its set gets, by `bounds.weight`
    revision: str = ""  # a digest of the manifest
    digest: str = ""  # of the manifest's spec alone, which is the same after a restore
    place: places.Place = places.NO_PLACE
    times: Times | None = None
    replicas: int = 0
    rules: tuple[Rule, ...] = ()
    workload: WorkloadReference | None = None  # which dibs starts
    spec_error: str = ""
    internal_error: str = ""  # what dibs has raised on it, through no fault of the spec

    @property
    def refused(self) -> bool:
        """Whether it has had a no, and waits for room without a set."""
        never = self.status.confirmed_generation is None
        return self.live and never and self.condition("Confirmed").status == "False"

    @property
    def workload_title(self) -> str:
        return f"{self.workload.kind} {self.workload.name}" if self.workload else ""

    @property
    def set_name(self) -> str:
        return as_set.name(self.namespace, self.name, self.uid)

    def manifest_in(self, queue: str) -> Json:
        manifest: Json = orjson.loads(self.source)
        manifest["metadata"]["labels"][names.QUEUE] = queue
        return manifest

    def wanted(self, queue: str, uid: str = "") -> ReservationSet:
        """The set that it asks for. `uid` is that of the set that it has."""
        manifest = self.manifest_in(queue)
        identity = {"uid": uid or self.uid, "resourceVersion": "0"}
        return sets.parse({**manifest, "metadata": {**manifest["metadata"], **identity}})


def parse(raw: Json) -> Booking:
    booking = Booking.begin(raw, BookingStatus)
    booking.labels, booking.job = {}, ""  # Its labels mean nothing, and its set has the Job.
    booking.place = places.read(
        booking, booking.status.place_in_line, raw["metadata"].get("annotations") or {}
    )
    try:
        _read(booking, raw)
    except ValueError as error:
        booking.spec_error = spec_error(error)[:ERROR_LENGTH]
    except Exception as error:
        log.exception("Cannot read a Booking", extra={"uid": booking.uid})
        booking.internal_error = repr(error)[:ERROR_LENGTH]
    return booking


def unedited(booking: Booking, place: PlaceInLine | None) -> Booking | None:
    """The restored Booking as it was confirmed, if it was edited after that."""
    if not (place and place.confirmed_set and place.digest):
        return None
    earlier = replace(booking, generation=0, spec_error="", revision=place.digest, digest=place.digest)
    try:
        stored = orjson.loads(place.confirmed_set)
        spec = stored["spec"]
        manifest = as_set.of(booking.namespace, booking.name, booking.uid, stored["annotations"], spec)
        earlier.source, earlier.size, earlier.times = (
            orjson.dumps(manifest),
            bounds.weight(spec),
            _times(spec),
        )
    except (ValueError, KeyError, TypeError):  # The backup was edited.
        return None
    return earlier


def _times(spec: Json) -> Times:
    return Times(schedules.parse(spec["schedule"]), seconds(as_set.expiry(spec)) or None)


def _read(booking: Booking, raw: Json) -> None:
    booking.replicas = sum(sets.replicas_of(raw["spec"], task) for task in raw["spec"]["tasks"])
    if workload := raw["spec"].get("workload"):
        booking.workload = WorkloadReference.model_validate(workload)
    manifest = as_set.manifest(raw, booking.created)
    spec, annotations = manifest["spec"], manifest["metadata"]["annotations"]
    booking.revision, booking.digest = reservations.digest_of(manifest), reservations.digest_of(spec)
    booking.size = bounds.weight(limits.shallow(raw["spec"])) + sum(map(len, annotations.values()))
    booking.source = bytes(memoryview(orjson.dumps(manifest)))  # The copy is without orjson's spare buffer.
    booking.times = _times(spec)
    owners = [entry for part in (spec, *spec["tasks"]) for entry in part.get("owners", ())]
    if bounds.size(owners) <= RULES_BYTES:
        booking.rules = tuple(owner_matcher.parse(entry, booking.name) for entry in owners)
