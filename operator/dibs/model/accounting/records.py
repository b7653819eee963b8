"""What accounting stores: one record for the present, and one for each day that is over. Days are UTC."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel, FiniteFloat

KEPT_DAYS = 90
DAY_SECONDS = 24 * 3600


class Key(NamedTuple):
    queue: str
    namespace: str
    resource: str


class Usage(NamedTuple):
    """A rate is in cores, bytes or units. A total is in those, times seconds."""

    reserved: float = 0
    used: float = 0
    outside: float = 0  # what pods of the class dibs-owner request while it does not protect them

    @property
    def idle(self) -> float:
        return self.reserved - self.used

    def plus(self, other: "Usage", times: float = 1) -> "Usage":
        return Usage(*(own + more * times for own, more in zip(self, other, strict=True)))


NOTHING = Usage()
Figures = dict[Key, Usage]
# A Key and its Usage. The last figure is left out where it is 0.
Row = (
    tuple[str, str, str, FiniteFloat, FiniteFloat]
    | tuple[str, str, str, FiniteFloat, FiniteFloat, FiniteFloat]
)


class Present(BaseModel):
    """It stays true for as long as the rates do, on whatever day it is read."""

    since: AwareDatetime
    rates: list[Row]
    totals: list[Row]  # from the midnight before `since` until then
    # When each history that it contains began, its own first. A restored record with others is added once.
    histories: list[FiniteFloat] = [0]


class Day(BaseModel):
    day: date
    totals: list[Row]


def day_of(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


def rows(some: Mapping[Key, Usage]) -> list[Row]:
    return [(*key, *usage) if usage.outside else (*key, *usage[:2]) for key, usage in sorted(some.items())]


def figures(stored: Iterable[Row]) -> Figures:
    return {Key(*row[:3]): Usage(*row[3:]) for row in stored}
