"""Adds rates up over time, into totals by day. The operator and `dibs report` both use it."""

from collections import defaultdict
from datetime import UTC, date, datetime

from dibs.model.accounting import records
from dibs.model.accounting.records import DAY_SECONDS, KEPT_DAYS, NOTHING, Day, Figures, Key, Present, Usage


class Ledger:
    """Its time never goes back, since a new leader's clock may be behind the last one's."""

    def __init__(self, stored: Present | None) -> None:
        self.rates = records.figures(stored.rates if stored else ())
        self.days: defaultdict[date, Figures] = defaultdict(dict)
        self.now = stored.since.timestamp() if stored else 0
        self._counted_until = dict.fromkeys(self.rates, self.now)
        if stored and stored.totals:
            self.days[records.day_of(self.now)] = records.figures(stored.totals)

    def set_rate(self, key: Key, rate: Usage, at: float) -> bool:
        """Return whether that is a change."""
        if rate == self.rates.get(key, NOTHING):
            return False
        self.now = max(self.now, at)
        if key in self.rates:
            self._count(key)
        if rate == NOTHING:
            del self.rates[key], self._counted_until[key]
        else:
            self.rates[key], self._counted_until[key] = rate, self.now
        return True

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
        return [Day(day=day, totals=records.rows(self.days[day])) for day in over], Present(
            since=datetime.fromtimestamp(self.now, UTC),
            rates=records.rows(self.rates),
            totals=records.rows(self.days.get(today, {})),
        )

    def forget_before(self, first: date) -> None:
        for day in [day for day in self.days if day < first]:
            del self.days[day]

    def _count(self, key: Key) -> None:
        start = max(self._counted_until[key], (self.now // DAY_SECONDS - KEPT_DAYS) * DAY_SECONDS)
        while start < self.now:
            end = min(self.now, (start // DAY_SECONDS + 1) * DAY_SECONDS)
            totals = self.days[records.day_of(start)]
            totals[key] = totals.get(key, NOTHING).plus(self.rates[key], end - start)
            start = end
        self._counted_until[key] = self.now
