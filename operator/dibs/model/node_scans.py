"""A question that is put to every node. Its answers are kept, and a node is asked again once it changes.

A scan takes 100 nodes at a time, except that for a spread rule's domains.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, TypeVar

from dibs.model.nodes import Node

T = TypeVar("T")
IDLE_SWEEPS = 12


class ScanUnfinished(Exception):
    """A batch of nodes has been scanned, and more remain. Let other work run, then ask again."""


@dataclass(slots=True)
class Scan:
    unasked: dict[str, None]
    seen: int  # the number of the last change that it has taken in
    answers: dict[str, Any] = field(default_factory=dict)
    idle: int = 0


class NodeScans:
    def __init__(self, nodes: Mapping[str, Node], batch: int | None = None) -> None:
        self._nodes = nodes
        self._batch = batch
        self._count = 0
        self._changes: dict[str, int] = {}  # by node: the number of its last change, in that order
        self._scans: dict[Hashable, Scan] = {}

    def touch(self, node: str) -> None:
        """The node has changed, or a pod or a reservation on it has."""
        if self._scans:
            self._count += 1
            self._changes.pop(node, None)
            self._changes[node] = self._count

    def of(self, key: Hashable, ask: Callable[[Node], T | None], at_once: bool = False) -> Mapping[str, T]:
        """The answers by node, without those that are None. Unless `at_once`, it may raise ScanUnfinished.

        Apart from what is in `key`, `ask` may read only its node, and the pods and reservations on it.
        """
        if (scan := self._scans.get(key)) is None:
            scan = self._scans[key] = Scan(dict.fromkeys(self._nodes), self._count)
        changed = takewhile(lambda name: self._changes[name] > scan.seen, reversed(self._changes))
        scan.unasked.update(dict.fromkeys(changed))
        scan.seen, scan.idle = self._count, 0
        for name in list(scan.unasked)[: None if at_once else self._batch]:
            answer = ask(self._nodes[name]) if name in self._nodes else None
            if answer is None:
                scan.answers.pop(name, None)
            else:
                scan.answers[name] = answer
            del scan.unasked[name]
        if scan.unasked:
            raise ScanUnfinished
        return scan.answers

    def sweep(self) -> None:
        """Forget the scans that nobody has used for some sweeps."""
        for scan in self._scans.values():
            scan.idle += 1
        self._scans = {key: each for key, each in self._scans.items() if each.idle <= IDLE_SWEEPS}
        oldest = min((each.seen for each in self._scans.values()), default=self._count)
        self._changes = {name: number for name, number in self._changes.items() if number > oldest}
