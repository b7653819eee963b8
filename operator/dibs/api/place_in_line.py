"""A request's place in the calendar's line, in the form in which it outlasts a restore from a backup."""

from pydantic import AwareDatetime

from dibs.api.fields import Model


class PlaceInLine(Model):
    """What a Booking or a set was given when it was made, by someone who had the right to give it."""

    asked_at: AwareDatetime
    """When it was first made, before any restore."""
    restored_at: AwareDatetime | None = None
    """When it was made again from a backup."""
    confirmed_at: AwareDatetime | None = None
    """When it was confirmed, before the backup."""
    confirmed_until: AwareDatetime | None = None
    """For a recurring schedule: the end of the last window that was confirmed then, unless all were."""
    digest: str | None = None
    """Of the spec that was confirmed then. Absent once it is confirmed again."""
    confirmed_set: str | None = None
    """If its last edit was not confirmed then: the ReservationSet that was, as JSON."""
    replaces: str | None = None
    """NAMESPACE/NAME of the Booking whose room it may take. Absent once it is confirmed or edited."""
    ended: bool | None = None
    """Whether it had ended before the backup."""
