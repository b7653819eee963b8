"""Slim records of bookings."""

from dataclasses import dataclass, field

from dibs.api import Json, names
from dibs.api.booking import BookingStatus
from dibs.model import owner_matcher, reservations, schedules, sets
from dibs.model.bookings import as_set
from dibs.model.custom_resource import CustomResource, seconds, spec_error
from dibs.model.owner_matcher import Rule
from dibs.model.schedules import Times
from dibs.model.sets import ReservationSet


@dataclass(slots=True)
class Booking(CustomResource):
    KIND = "Booking"

    status: BookingStatus
    manifest: Json = field(default_factory=dict)  # of its set, without a queue
    revision: str = ""  # a digest of that
    times: Times | None = None
    replicas: int = 0
    rules: tuple[Rule, ...] = ()
    spec_error: str = ""

    @property
    def refused(self) -> bool:
        """Whether it has had a no, and waits for room without a set."""
        never = self.status.confirmed_generation is None
        return self.live and never and self.condition("Confirmed").status == "False"

    @property
    def set_name(self) -> str:
        return as_set.name(self.namespace, self.name, self.uid)

    def manifest_in(self, queue: str) -> Json:
        metadata = self.manifest["metadata"]
        labels = {**metadata["labels"], names.QUEUE: queue}
        return {**self.manifest, "metadata": {**metadata, "labels": labels}}

    def wanted(self, queue: str, uid: str = "") -> ReservationSet:
        """The set that it asks for. `uid` is that of the set that it has."""
        manifest = self.manifest_in(queue)
        identity = {"uid": uid or self.uid, "resourceVersion": "0"}
        return sets.parse({**manifest, "metadata": {**manifest["metadata"], **identity}})


def parse(raw: Json) -> Booking:
    booking = Booking.begin(raw, BookingStatus)
    try:
        booking.replicas = sum(sets.replicas_of(raw["spec"], task) for task in raw["spec"]["tasks"])
        booking.manifest = as_set.manifest(raw, booking.created)
        booking.revision = reservations.digest_of(booking.manifest)
        spec = booking.manifest["spec"]
        booking.times = Times(schedules.parse(spec["schedule"]), seconds(as_set.expiry(spec)) or None)
        entries = (entry for part in (spec, *spec["tasks"]) for entry in part.get("owners", ()))
        booking.rules = tuple(map(owner_matcher.parse, entries))
    except Exception as error:
        booking.spec_error = spec_error(error)
    return booking
