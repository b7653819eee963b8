"""What accounting stores: one record for the present, and one for each day that is over. Days are UTC.

Each is JSON under the key record.json of a ConfigMap. dibs-accounting has `since`, the time of the write; the
`rates` that apply from then on; the `totals` and `starts` of that day until then; `histories`, the times at
which the records that it continues began; and `progress`. dibs-accounting-0 to -89 each have a `day`, with
its `totals` and `starts`. The number is the days since 1970, modulo 90.

A row of rates or totals is such as ["research", "team-a", "nvidia.com/gpu", 16.0, 8.0]: see `Row`. A row of
starts is two lists: the queue and namespace, and the six counts with the longest delay. A reader takes the
days before that of `since` from their own records, and adds the rates from `since` until now. So neither an
open booking nor midnight needs a write.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, FiniteFloat

KEPT_DAYS = 90
DAY_SECONDS = 24 * 3600
ON_TIME_SECONDS = 5
# The most that a window is late in each of the first counts of `Starts`.
DELAYS = (ON_TIME_SECONDS, 60, 600, 3600)


class Account(NamedTuple):
    queue: str
    namespace: str


class Key(NamedTuple):
    queue: str
    namespace: str
    resource: str
    model: str = ""  # for a device, the GPU model of its node, if that is known


class Usage(NamedTuple):
    """A rate is in cores, bytes or units. A total is in those, times seconds."""

    reserved: float = 0
    used: float = 0
    outside: float = 0  # what pods of the class dibs-owner request while it does not protect them
    lent: float = 0  # the part of `reserved` that borrowers use
    borrowed: float = 0  # what the account's own pods use of any lent room

    @property
    def idle(self) -> float:
        return self.reserved - self.used - self.lent

    def plus(self, other: "Usage", times: float = 1) -> "Usage":
        return Usage(*(own + more * times for own, more in zip(self, other, strict=True)))


NOTHING = Usage()
Figures = dict[Key, Usage]
# A queue, a namespace, a resource and their Usage. Figures after the first two are left out where they are 0.
Row = (
    tuple[str, str, str, FiniteFloat, FiniteFloat]
    | tuple[str, str, str, FiniteFloat, FiniteFloat, FiniteFloat]
    | tuple[str, str, str, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
)

# By GPU model, the parts of those rows that have a known one. The model "" has the rest of such a row.
RowsByModel = dict[str, list[Row]]


class Starts(NamedTuple):
    """Numbers of windows, by how long after their start they were assembled."""

    on_time: int = 0
    within_1m: int = 0
    within_10m: int = 0
    within_1h: int = 0
    later: int = 0
    never: int = 0
    longest_delay: int = 0  # in seconds, among those that were late

    @classmethod
    def after(cls, delay: float) -> "Starts":
        """One window that was assembled so many seconds after its start."""
        place = bisect_left(DELAYS, delay)
        return cls(**{cls._fields[place]: 1}, longest_delay=round(delay) if place else 0)

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self._fields[:-1], self, strict=False))

    def plus(self, other: "Starts") -> "Starts":
        counts = {outcome: count + other.counts[outcome] for outcome, count in self.counts.items()}
        return Starts(**counts, longest_delay=max(self.longest_delay, other.longest_delay))


StartsByAccount = dict[Account, Starts]


class Progress(BaseModel):
    """Which windows are counted already."""

    began: FiniteFloat  # windows that were due earlier are left out
    counted: dict[str, int] = {}  # by the uid of a set: when its last counted window was due
    ended: FiniteFloat = 0  # the sets that had expired or failed before this time are counted, and not listed


class Present(BaseModel):
    """It stays true for as long as the rates do, on whatever day it is read."""

    since: AwareDatetime
    rates: list[Row]
    totals: list[Row]  # from the midnight before `since` until then
    # When each history that it contains began, its own first. A restored record with others is added once.
    histories: list[FiniteFloat] = [0]
    starts: list[tuple[Account, Starts]] = []  # of the same time as `totals`
    progress: Progress | None = None
    rates_by_model: RowsByModel = {}
    totals_by_model: RowsByModel = {}

    @classmethod
    def of(cls, since: datetime, rates: Figures, totals: Figures, starts: StartsByAccount) -> Self:
        return cls(
            since=since,
            rates=rows(rates),
            totals=rows(totals),
            starts=sorted(starts.items()),
            rates_by_model=_rows_by_model(rates),
            totals_by_model=_rows_by_model(totals),
        )

    @property
    def rate_figures(self) -> Figures:
        return _figures(self.rates, self.rates_by_model)

    @property
    def figures(self) -> Figures:
        return _figures(self.totals, self.totals_by_model)


class Day(BaseModel):
    day: date
    totals: list[Row]
    starts: list[tuple[Account, Starts]] = []
    totals_by_model: RowsByModel = {}

    @classmethod
    def of(cls, day: date, totals: Figures, starts: StartsByAccount) -> Self:
        by_model = _rows_by_model(totals)
        return cls(day=day, totals=rows(totals), starts=sorted(starts.items()), totals_by_model=by_model)

    @property
    def figures(self) -> Figures:
        return _figures(self.totals, self.totals_by_model)


def day_of(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


def of_all_models(figures: Iterable[tuple[Key, Usage]]) -> Figures:
    """The sums over the GPU models, under keys that have none."""
    sums: Figures = {}
    for key, usage in figures:
        whole = key._replace(model="") if key.model else key
        sums[whole] = sums[whole].plus(usage) if whole in sums else usage
    return sums


def rows(figures: Mapping[Key, Usage]) -> list[Row]:
    return [_row(key, usage) for key, usage in sorted(of_all_models(figures.items()).items())]


def _rows_by_model(figures: Figures) -> RowsByModel:
    divided = {key[:3] for key in figures if key.model}
    by_model: RowsByModel = {}
    for key in sorted(key for key in figures if key[:3] in divided):
        by_model.setdefault(key.model, []).append(_row(key, figures[key]))
    return by_model


def _row(key: Key, usage: Usage) -> Row:
    if usage.lent or usage.borrowed:
        return (*key[:3], *usage)
    return (*key[:3], *usage[:3]) if usage.outside else (*key[:3], *usage[:2])


def add_starts(totals: StartsByAccount, more: Iterable[tuple[Account, Starts]]) -> None:
    for account, starts in more:
        totals[account] = totals.get(account, Starts()).plus(starts)


def _figures(wholes: Iterable[Row], by_model: RowsByModel) -> Figures:
    parts = {Key(*row[:3], model): Usage(*row[3:]) for model, listed in by_model.items() for row in listed}
    divided = {key[:3] for key in parts}
    return {Key(*row[:3]): Usage(*row[3:]) for row in wholes if row[:3] not in divided} | parts
