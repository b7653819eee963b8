"""Live reservations in equivalence classes: to an owner, those of one class differ only in name and node."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from operator import attrgetter

import orjson

from dibs.model import amounts
from dibs.model.index import Index
from dibs.model.owner_matcher import Rule
from dibs.model.pods import Pod
from dibs.model.reservation_info import ReservationInfo
from dibs.model.reservations import Reservation

AGE = attrgetter("created", "name", "uid")


def signature(info: ReservationInfo, assumed: Collection[Pod]) -> Hashable:
    """All that decides whether an owner may join and how well it fits, apart from the node."""
    each = info.reservation
    return (
        (each.set, each.slot.task, each.slot.window_start, each.digest) if each.slot else each.set,
        (each.once, each.restricted, each.max_owners, each.order, each.protects, each.queue),
        (each.unschedulable, orjson.dumps(each.taints), each.fatal_error, each.spec_error),
        (each.phase, each.reason, each.uid if each.nominees or info.left_behind else ""),
        (info.node is None, info.used_by is None, frozenset(info.amount.items())),
        (frozenset(info.allocated.items()), *sorted(owner.priority for owner in info.owners)),
        frozenset(amounts.load(assumed).items()),
    )


class Classes:
    """A reservation that changes leaves its class at once, and is given a new one when someone asks."""

    def __init__(self, signature_of: Callable[[str], Hashable]) -> None:
        self._signature_of = signature_of
        self._unsorted: Index[Rule, Reservation] = Index()
        self._sorted: dict[str, tuple[Hashable, Reservation]] = {}
        self._members: dict[Hashable, list[Reservation]] = {}
        self._by_rule: dict[Rule, dict[Hashable, list[Reservation]]] = {}

    def add(self, reservation: Reservation) -> None:
        for rule in reservation.rules:
            self._unsorted.add(rule, reservation.uid, reservation)

    def remove(self, reservation: Reservation) -> None:
        for rule in reservation.rules:
            self._unsorted.remove(rule, reservation.uid)
        if reservation.uid not in self._sorted:
            return
        key, _ = self._sorted.pop(reservation.uid)
        members = self._members[key]
        del members[bisect_left(members, AGE(reservation), key=AGE)]
        if not members:
            del self._members[key]
            for rule in set(reservation.rules):
                del self._by_rule[rule][key]
                if not self._by_rule[rule]:
                    del self._by_rule[rule]

    def outdate(self, uid: str) -> None:
        if uid in self._sorted:
            self.remove(reservation := self._sorted[uid][1])
            self.add(reservation)

    def of(self, rules: Iterable[Rule]) -> list[Sequence[Reservation]]:
        """The classes that have one of these owner rules, each with its oldest reservation first."""
        found: dict[Hashable, list[Reservation]] = {}
        for rule in rules:
            for reservation in list(self._unsorted[rule].values()):
                self._sort(reservation)
            found.update(self._by_rule.get(rule, ()))
        return list(found.values())

    def _sort(self, reservation: Reservation) -> None:
        key = reservation.rules, self._signature_of(reservation.uid)
        self.remove(reservation)
        self._sorted[reservation.uid] = key, reservation
        insort(members := self._members.setdefault(key, []), reservation, key=AGE)
        for rule in reservation.rules if len(members) == 1 else ():
            self._by_rule.setdefault(rule, {})[key] = members
