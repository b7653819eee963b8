"""Records read together: the present, and the days before it. A Standing has those of one namespace."""

import math
from collections import defaultdict
from datetime import timedelta

from pydantic import BaseModel

from dibs.model.accounting import records
from dibs.model.accounting.ledger import Ledger
from dibs.model.accounting.records import KEPT_DAYS, NOTHING, Day, Figures, Present

# A record's time is rounded, so two records of one history can differ by what accrues in this time.
ROUNDING_SECONDS = 0.001


class History(BaseModel):
    present: Present | None = None
    days: list[Day] = []

    def ledger(self, now: float) -> Ledger:
        """The totals of each day that is still kept, with what has accrued until now."""
        ledger = Ledger(self.present)
        for record in self.days:
            if self.present is None or record.day < records.day_of(self.present.since.timestamp()):
                ledger.add(record)
        ledger.advance(now)
        ledger.forget_before(records.day_of(ledger.now) - timedelta(KEPT_DAYS))
        return ledger

    def agrees_with(self, other: "History", now: float) -> bool:
        """Whether a reader gets the same figures from both, now and later, whenever each was written."""
        now = max([now, *(side.present.since.timestamp() for side in (self, other) if side.present)])
        ours, theirs = self.ledger(now), other.ledger(now)
        return ours.rates == theirs.rates and all(
            ours.starts[day] == theirs.starts[day]
            and _are_close(ours.days[day], theirs.days[day], ours.rates)
            for day in ours.days.keys() | theirs.days.keys()
        )


def _are_close(ours: Figures, theirs: Figures, rates: Figures) -> bool:
    return all(
        math.isclose(one, other, abs_tol=rate * ROUNDING_SECONDS)
        for key in ours.keys() | theirs.keys()
        for one, other, rate in zip(*(side.get(key, NOTHING) for side in (ours, theirs, rates)), strict=True)
    )


def split_day(record: Day) -> dict[str, Day]:
    """The record's part for each namespace that is in it."""
    totals, starts = _by_namespace(record.figures), _starts_by_namespace(record)
    return {name: Day.of(record.day, totals[name], starts[name]) for name in totals.keys() | starts.keys()}


def split_present(record: Present) -> dict[str, Present]:
    """The record's part for each namespace that is in it, without the leader's own notes."""
    rates, totals = _by_namespace(record.rate_figures), _by_namespace(record.figures)
    starts = _starts_by_namespace(record)
    return {
        name: Present.of(record.since, rates[name], totals[name], starts[name])
        for name in rates.keys() | totals.keys() | starts.keys()
    }


def _by_namespace(figures: Figures) -> defaultdict[str, Figures]:
    parts = defaultdict[str, Figures](dict)
    for key, usage in figures.items():
        parts[key.namespace][key] = usage
    return parts


def _starts_by_namespace(record: Day | Present) -> defaultdict[str, records.StartsByAccount]:
    parts = defaultdict[str, records.StartsByAccount](dict)
    for account, starts in record.starts:
        parts[account.namespace][account] = starts
    return parts
