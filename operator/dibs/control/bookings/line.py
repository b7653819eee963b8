"""A line in which namespaces take turns, so that one with many requests keeps no other waiting.

The calendar takes them in this order:

- What is confirmed or lost, when its nodes change, oldest first.
- Requests, oldest first across all namespaces, for the first 8 decisions of each namespace since it last had
  nothing waiting.
- The further requests of those busy namespaces, one namespace after another, and oldest first within each.
  Together they get at least every eighth turn.

So a newer request of another namespace can pass one that is not among the 8 oldest of its own. Within a
namespace, an older request that waits for the same room always goes first.
"""

import heapq
from dataclasses import dataclass, field

Rank = tuple[float, ...]
# Since it last had nothing in line, a namespace gets so many turns by rank alone. After those it is busy.
FREE_TURNS = 8
# Busy namespaces get one turn in so many even while others wait.
BUSY_SHARE = 8


@dataclass
class _Lane:
    order: list[tuple[Rank, str]] = field(default_factory=list)  # a heap
    turns: int = 0
    last_turn: int = 0

    @property
    def busy(self) -> bool:
        return self.turns >= FREE_TURNS


class Line:
    """The lowest rank goes first. But busy namespaces come after the others, and then one after another."""

    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}
        self._waiting: set[str] = set()
        self._passed_over = 0  # how many turns in a row the busy namespaces have not had
        self._turns = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def push(self, uid: str, namespace: str, rank: Rank) -> None:
        """One that is in line already keeps its place."""
        if uid not in self._waiting:
            self._waiting.add(uid)
            heapq.heappush(self._lanes.setdefault(namespace, _Lane()).order, (rank, uid))

    @property
    def only_busy(self) -> bool:
        """Whether none but busy namespaces wait."""
        return all(lane.busy for lane in self._lanes.values() if lane.order)

    def pop(self) -> str | None:
        self._lanes = {namespace: lane for namespace, lane in self._lanes.items() if lane.order}
        busy = [lane for lane in self._lanes.values() if lane.busy]
        others = [lane for lane in self._lanes.values() if not lane.busy]
        if busy and (not others or self._passed_over >= BUSY_SHARE - 1):
            lane, self._passed_over = min(busy, key=lambda lane: lane.last_turn), 0
        elif others:
            lane = min(others, key=lambda lane: lane.order[0])
            self._passed_over += bool(busy)
        else:
            return None
        self._turns += 1
        lane.turns, lane.last_turn = lane.turns + 1, self._turns
        _, uid = heapq.heappop(lane.order)
        self._waiting.remove(uid)
        return uid
