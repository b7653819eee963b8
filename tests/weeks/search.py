"""Brute force: whether some choice of nodes gives every demand its room."""

from collections import Counter, defaultdict
from typing import NamedTuple

MOST_STEPS = 20_000


class Demand(NamedTuple):
    """One task in one window, or a reservation."""

    lead_start: float
    start: float
    end: float
    name: str
    team: str
    choices: list[dict]  # each says how much it takes, by node or limit and by resource


class TooHard(Exception):
    pass


def unplaceable(demands, capacity, about=None):
    """Demands that overlap and cannot all have room, or None. With `about`, one must have that name."""
    for group in _overlapping(demands):
        if about and all(demand.name != about for demand in group):
            continue
        if not all(demand.choices for demand in group) or not _Search(group, capacity).place(0, ()):
            return group
    return None


def _overlapping(demands):
    groups, end = [], 0
    for demand in sorted(demands, key=lambda demand: (demand.lead_start, len(demand.choices))):
        if demand.lead_start >= end:
            groups.append([])
        groups[-1].append(demand)
        end = max(end, demand.end)
    return groups


class _Search:
    def __init__(self, demands, capacity):
        self._demands, self._capacity = demands, capacity
        self._failed, self._steps = set(), 0

    def place(self, index, placed):
        """`placed` has the index of each earlier demand that may still last, and that of its choice."""
        if index == len(self._demands):
            return True
        demand = self._demands[index]
        placed = tuple(pair for pair in placed if self._demands[pair[0]].end > demand.lead_start)
        if (index, placed) in self._failed:
            return False
        takers = defaultdict(list)
        for other, number in placed:
            for key, amount in self._demands[other].choices[number].items():
                takers[key].append((self._demands[other], amount))
        for number, choice in enumerate(demand.choices):
            self._steps += 1
            if self._steps > MOST_STEPS:
                raise TooHard
            fits = all(self._within(key, [*takers[key], (demand, amount)]) for key, amount in choice.items())
            if fits and self.place(index + 1, (*placed, (index, number))):
                return True
        self._failed.add((index, placed))
        return False

    def _within(self, key, takers):
        """A team's lead time may overlap its own earlier window, but no other team's."""
        if sum(amount for _, amount in takers) <= self._capacity[key]:
            return True
        peaks = Counter()
        for demand, _ in takers:
            beside = (
                n
                for other, n in takers
                if other.team == demand.team and other.start <= demand.start < other.end
            )
            peaks[demand.team] = max(peaks[demand.team], sum(beside))
        return peaks.total() <= self._capacity[key]
