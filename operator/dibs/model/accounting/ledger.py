"""Adds rates up over time, into totals by day. The operator and `dibs report` both use it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime

from dibs.model.accounting import records
from dibs.model.accounting.records import (
    DAY_SECONDS,
    KEPT_DAYS,
    NOTHING,
    Account,
    Day,
    Figures,
    Key,
    Present,
    Starts,
    StartsByAccount,
    Usage,
)


class Ledger:
    """Its time never goes back, since a new leader's clock may be behind the last one's."""

    def __init__(self, stored: Present | None) -> None:
        self.rates = stored.rate_figures if stored else {}
        self.days: defaultdict[date, Figures] = defaultdict(dict)
        self.starts: defaultdict[date, StartsByAccount] = defaultdict(dict)
        self.progress = stored.progress if stored else None
        self.now = stored.since.timestamp() if stored else 0
        self.histories = list(stored.histories) if stored else []
        self._counted_until = dict.fromkeys(self.rates, self.now)
        if stored and (stored.totals or stored.starts):
            self.add(Day.of(records.day_of(self.now), stored.figures, dict(stored.starts)))

    def set_rate(self, key: Key, rate: Usage, at: float) -> bool:
        """Return whether that is a change."""
        if rate == self.rates.get(key, NOTHING):
            return False
        self.now = max(self.now, at)
        self.histories = self.histories or [self.now]
        if key in self.rates:
            self._count(key)
        if rate == NOTHING:
            del self.rates[key], self._counted_until[key]
        else:
            self.rates[key], self._counted_until[key] = rate, self.now
        return True

    def count_starts(self, starts: Iterable[tuple[Account, Starts]], at: float) -> None:
        self.now = max(self.now, at)
        self.histories = self.histories or [self.now]
        self.add(Day(day=records.day_of(self.now), totals=[], starts=list(starts)))

    def advance(self, now: float) -> None:
        """Bring `days` up to date."""
        self.now = max(self.now, now)
        for key in self.rates:
            self._count(key)

    def to_store(self, now: float) -> tuple[list[Day], Present]:
        """The days that are over, and the present."""
        self.advance(now)
        today = records.day_of(self.now)
        over = [day for day in sorted(self.days) if 0 < (today - day).days <= KEPT_DAYS]
        since = datetime.fromtimestamp(self.now, UTC)
        present = Present.of(since, self.rates, self.days.get(today, {}), self.starts.get(today, {}))
        present.histories = list(self.histories)
        present.progress = self.progress.model_copy(deep=True) if self.progress else None
        return [*map(self._record, over)], present

    def missing_from(self, restored: Present, now: float) -> list[Day] | None:
        """What a restored record has counted, up to where this ledger begins. None if that is in here."""
        if set(restored.histories) & set(self.histories):
            return None
        earlier = Ledger(restored)
        earlier.advance(self.histories[0] if self.histories else now)
        return [*map(earlier._record, earlier.days)]

    def add(self, record: Day) -> None:
        totals = self.days[record.day]
        for key, usage in record.figures.items():
            totals[key] = totals.get(key, NOTHING).plus(usage)
        records.add_starts(self.starts[record.day], record.starts)

    def forget_before(self, first: date) -> None:
        for day in [day for day in self.days if day < first]:
            del self.days[day]
            self.starts.pop(day, None)

    def has_forgotten(self, day: date) -> bool:
        """Whether the ledger has counted on this day, and has only the day's stored record left of that."""
        return day not in self.days and any(records.day_of(began) <= day for began in self.histories[:1])

    def _record(self, day: date) -> Day:
        return Day.of(day, self.days[day], self.starts[day])

    def _count(self, key: Key) -> None:
        start = max(self._counted_until[key], (self.now // DAY_SECONDS - KEPT_DAYS) * DAY_SECONDS)
        while start < self.now:
            end = min(self.now, (start // DAY_SECONDS + 1) * DAY_SECONDS)
            totals = self.days[records.day_of(start)]
            totals[key] = totals.get(key, NOTHING).plus(self.rates[key], end - start)
            start = end
        self._counted_until[key] = self.now
