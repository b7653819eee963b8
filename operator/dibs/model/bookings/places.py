"""Reads and spells the annotation dibs.dev/place-in-line, which is `TITLE JSON`.

A backup keeps annotations, and neither uids nor status. The admission policy dibs-places lets only dibs and
administrators write an annotation that begins with the title of its own object, so a copy is void.
No decision reads the annotation. dibs checks that policy once, when it first sees an object, and then puts
what the object has brought into its status, which no team can write.
"""

from typing import NamedTuple

import orjson
from pydantic import ValidationError

from dibs.api import Json, names
from dibs.api.place_in_line import PlaceInLine
from dibs.model.custom_resource import CustomResource, seconds

SPENT = dict.fromkeys(("digest", "confirmed_set", "confirmed_until", "replaces"))


class Place(NamedTuple):
    noted: PlaceInLine | None = None  # what the annotation says
    granted: PlaceInLine | None = None  # what the status says
    replaces: str = ""  # the Booking that a new one names in its annotation
    unchecked: bool = False  # the object is new and brings a claim, so nothing is decided on it yet

    @property
    def restored_at(self) -> float:
        """0 unless it comes from a backup."""
        return seconds(self.granted.restored_at) if self.granted else 0

    def unspent(self, confirmed: bool) -> PlaceInLine | None:
        """What the status is to say. Each claim is good for one confirmation."""
        return self.granted.model_copy(update=SPENT) if self.granted and confirmed else self.granted


NO_PLACE = Place()
# A restore is taken to last so long. Until then, room may be that of a request which has yet to come back.
RESTORE_SECONDS = 3600


def title(record: CustomResource) -> str:
    return f"{record.namespace}/{record.name}".lstrip("/")


def text(record: CustomResource, place: PlaceInLine) -> str:
    return f"{title(record)} {orjson.dumps(place.as_json()).decode()}"


def read(record: CustomResource, granted: PlaceInLine | None, annotations: Json) -> Place:
    """Return the record's place. A restored record also gets the time at which it was first made."""
    noted = _noted(record, annotations.get(names.PLACE_IN_LINE, ""))
    replaces = annotations.get(names.REPLACES_BOOKING, "") if record.namespace and not noted else ""
    if not (noted or granted or replaces):
        return NO_PLACE
    if _is_new(record, granted):
        return Place(noted, None, replaces, unchecked=bool(noted or replaces))
    if granted:
        record.created = seconds(granted.asked_at)
    if granted and granted.replaces and record.generation > 1:  # Its editor may lack the right to replace.
        granted = granted.model_copy(update={"replaces": None})
    return Place(noted, granted)


def _noted(record: CustomResource, annotation: str) -> PlaceInLine | None:
    named, _, rest = annotation.partition(" ")
    try:
        return PlaceInLine.model_validate_json(rest) if named == title(record) else None
    except ValidationError:
        return None


def _is_new(record: CustomResource, granted: PlaceInLine | None) -> bool:
    if granted:
        return seconds(granted.restored_at or granted.asked_at) != record.created
    return record.unanswered
