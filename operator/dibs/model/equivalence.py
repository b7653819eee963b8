"""Live reservations in equivalence classes: to an owner, those of one class differ only in name and node."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import reduce
from itertools import product
from operator import attrgetter, or_

import orjson

from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.index import Index
from dibs.model.owner_matcher import Rule
from dibs.model.pods import Pod
from dibs.model.reservation_info import ReservationInfo
from dibs.model.reservations import Reservation

AGE = attrgetter("created", "name", "uid")
ANY, ORDERED = "any", "ordered"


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
        any(pod.borrows for pod in assumed),
        *sorted((pod.priority, pod.leaving, *sorted(pod.requests.items())) for pod in info.borrowers),
    )


def _traits(reservation: Reservation) -> list[Hashable]:
    """What its class can be looked up by, beside an owner rule."""
    if reservation.order:
        return [ANY, ORDERED]
    return [ANY, frozenset(reservation.template.requests.items())] if reservation.once else [ANY]


class Classes:
    """A reservation that changes leaves its class at once, and is given a new one when someone asks."""

    def __init__(self, signature_of: Callable[[str], Hashable]) -> None:
        self._signature_of = signature_of
        self._unsorted: Index[Rule, Reservation] = Index()
        self._sorted: dict[str, tuple[Hashable, Reservation]] = {}
        self._members: dict[Hashable, list[Reservation]] = {}
        self._index: dict[tuple[Rule, Hashable], dict[Hashable, list[Reservation]]] = {}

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
            for entry in product(set(reservation.rules), _traits(reservation)):
                del self._index[entry][key]
                if not self._index[entry]:
                    del self._index[entry]

    def outdate(self, uid: str) -> None:
        if uid in self._sorted:
            self.remove(reservation := self._sorted[uid][1])
            self.add(reservation)

    def of(self, rules: Iterable[Rule]) -> Collection[Sequence[Reservation]]:
        """The classes that have one of these owner rules, each with its oldest reservation first.

        They are good until the cache changes.
        """
        return self._having(rules, [ANY])

    def favourites(self, rules: Iterable[Rule], requests: Amounts) -> Collection[Sequence[Reservation]]:
        """Those of them that a pod prefers to all others: with an order, or made for one pod of its size."""
        return self._having(rules, [ORDERED, frozenset(requests.items())])

    def _having(self, rules: Iterable[Rule], traits: list[Hashable]) -> Collection[Sequence[Reservation]]:
        found = []
        for rule in rules:
            for reservation in list(self._unsorted[rule].values()):
                self._sort(reservation)
            found += [self._index[rule, trait] for trait in traits if (rule, trait) in self._index]
        # With one rule, as is usual, nothing is copied.
        return reduce(or_, found).values() if found else ()

    def _sort(self, reservation: Reservation) -> None:
        traits = _traits(reservation)
        key = reservation.rules, *traits, self._signature_of(reservation.uid)
        self.remove(reservation)
        self._sorted[reservation.uid] = key, reservation
        insort(members := self._members.setdefault(key, []), reservation, key=AGE)
        for entry in product(reservation.rules, traits) if len(members) == 1 else ():
            self._index.setdefault(entry, {})[key] = members
