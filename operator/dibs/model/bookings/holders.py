"""Who holds which slot, as it is published for the queues that let every team see that."""

from pydantic import BaseModel, ConfigDict


class Holder(BaseModel):
    """A Booking that has a place in the calendar. Times are seconds since 1970, and amounts thousandths."""

    model_config = ConfigDict(frozen=True)

    namespace: str
    name: str
    uid: str
    model: str  # empty if any will do
    amount: dict[str, int]
    tentative: bool
    recurs: bool
    windows: list[tuple[int, int]]


class Holders(BaseModel):
    model_config = ConfigDict(frozen=True)

    bookings: list[Holder]
    until: int | None = None  # windows that start then or later are left out
