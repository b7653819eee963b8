"""A node's DRA devices, and how many requests they are sure to serve at once.

Classes and selectors can overlap, and kube-scheduler picks the devices. So a request is sure of its devices
only if enough are left after every other request has taken those that suit it too.

With NVIDIA's driver, a GPU and the vfio device under which it is listed for passthrough count as one, and the
compute-domain devices count only for their own classes. A node is not counted if a selector fails on one of
its devices, or selects one with consumable capacity, binding conditions or several counter sets. A device
that is gone or tainted counts against all windows. A running pod counts with the very devices that it has, so
one on an A100 is not in the way of a booking for H100s.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import orjson

from dibs.api import Json, selectors
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.devices import cel, requests, taints
from dibs.model.devices.requests import Group, Request
from dibs.model.index import Index

Selectors = tuple[str, ...]
# By a name that `requests.selection_names` gives, and by the key of each claim template that has it.
Selections: TypeAlias = Index[str, Group]
MOST_REMEMBERED = 64
# For passthrough, NVIDIA's driver lists a GPU twice, and only the PCI address shows that the two are one.
NVIDIA_TYPE = ("attributes", "gpu.nvidia.com", "type")
WHOLE_GPUS = (("string", "gpu"), ("string", "vfio"))
PCI_ADDRESS = ("attributes", "resource.kubernetes.io", "pciBusID")


class Device(NamedTuple):
    driver: str
    traits: cel.Traits
    taints: tuple[Json, ...]  # those that keep claims off it
    part_of: str  # the piece of hardware that it may share with other devices, such as a counter set
    countable: bool  # whether dibs can hold it, and knows which other devices it rules out

    @classmethod
    def parse(cls, raw: Json, pool: str) -> "Device":
        driver = pool.partition("/")[0]
        wholes = [f"{pool} {used['counterSet']}" for used in raw.get("consumesCounters") or ()]
        countable = not (raw.get("allowMultipleAllocations") or raw.get("bindingConditions") or wholes[1:])
        traits, blocking = cel.traits_of(raw, driver), taints.blocking(raw.get("taints") or ())
        if not wholes and traits.get(NVIDIA_TYPE) in WHOLE_GPUS and PCI_ADDRESS in traits:
            wholes = [f"{pool} {traits[PCI_ADDRESS][1]}"]
        return cls(driver, traits, blocking, min(wholes, default=""), countable)


class Supply(NamedTuple):
    """What a node has for one kind of request. A lot is one device, or all that a constraint ties."""

    reach: int  # a bit for each device that the request may be given
    needed: int  # a bit for each device that its lots count on
    size: int  # the request's devices in one lot
    losses: tuple[int, ...]  # for one lot, two, and so on: the fewest devices whose loss spoils so many


Demand = tuple[str, int, Supply]  # so many devices under this name


@dataclass(slots=True, frozen=True)
class Stock:
    devices: Mapping[str, Device]  # by driver/pool/name
    served: Mapping[str, Selectors]  # by each resource for which the node has no device plugin
    selections: Selections = field(compare=False, repr=False)
    _supplies: dict[str, Supply] = field(default_factory=dict, compare=False, repr=False)
    _rests: dict[frozenset[str], "Stock"] = field(default_factory=dict, compare=False, repr=False)

    def without(self, allocated: frozenset[str]) -> "Stock":
        """Return the stock without these devices, and without the other parts of their hardware."""
        if not allocated:
            return self
        if allocated not in self._rests:
            if len(self._rests) >= MOST_REMEMBERED:
                self._rests.clear()
            gone = {device.part_of or name for name, device in self.devices.items() if name in allocated}
            rest = {name: dev for name, dev in self.devices.items() if (dev.part_of or name) not in gone}
            self._rests[allocated] = Stock(rest, self.served, self.selections)
        return self._rests[allocated]

    def candidates(self, of_class: Selectors) -> list[str]:
        """Return the devices that these selectors match, and those of which dibs cannot tell."""
        return [
            name
            for name, device in self.devices.items()
            if cel.selects(of_class, device.driver, device.traits) is not False
        ]

    def how_many(self, taken: Amounts, needs: Amounts, most: int) -> int:
        """Return how many times, up to `most`, `needs` fits so that every request is sure of its devices."""
        if not (most and self._demands(needs)):
            return most
        rest = self.without(_allocated(taken))
        return _how_many(rest._demands(taken), rest._demands(needs), min(most, len(rest.devices)))

    def endangered(self, taken: Amounts, needs: Amounts, promised: Container[str]) -> str:
        """Return a name among the `promised` that is not sure of its devices once `needs` has its own."""
        rest = self.without(_allocated(taken))
        unsure = _unsure(rest._demands(taken), rest._demands(needs), 1)
        return next((name for name in unsure if name in promised), "")

    def overlaps(self, taken: Amounts, needs: Amounts) -> bool:
        """Return whether what is taken may include a device that could serve `needs`."""
        reach, rest = self._reach(needs), self.without(_allocated(taken))
        return bool(reach & self._reach(taken)) or rest._reach(needs).bit_count() < reach.bit_count()

    def _reach(self, amount: Amounts) -> int:
        return _union(supply.reach for _, _, supply in self._demands(amount))

    def _demands(self, amount: Amounts) -> tuple[Demand, ...]:
        return tuple(
            [
                (name, value // amounts.ONE, self._supplies.get(name) or self._supply(name))
                for name, value in amount.items()
                if value
                and name.partition(requests.SELECTION)[0] in self.served
                and requests.ALLOCATED not in name
            ]
        )

    def _supply(self, name: str) -> Supply:
        if (group := next(iter(self.selections[name].values()), None)) is None:
            if (resource := requests.class_resource(name)) != name:
                return self._supply(resource)  # Its claim template has gone, so it may have any of the class.
            supply = _supply_of([self._choices(self.served[name], ())], [1], [], 0)
        else:
            choices = [self._choices_for(request) for request in group.requests]
            sizes = [request.number if group.constraints else 1 for request in group.requests]
            matched = [constraint.attribute for constraint in group.constraints]
            supply = _supply_of(choices, sizes, matched, requests.selection_names(group).index(name))
        if len(self._supplies) >= MOST_REMEMBERED:
            self._supplies.clear()
        self._supplies[name] = supply
        return supply

    def _choices_for(self, request: Request) -> "Choices":
        if (of_class := self.served.get(request.device_class + requests.OF_CLASS)) is None:
            return Choices(0, [])
        return self._choices((*of_class, *request.selectors), orjson.loads(request.tolerations))

    def _choices(self, expressions: Selectors, tolerations: Sequence[Json]) -> "Choices":
        """The partitions of one piece of hardware share a bit, as each may rule out all the others."""
        bits: dict[str, int] = {}
        reach, usable, certain = 0, [], True
        for name, device in self.devices.items():
            bit = bits.setdefault(device.part_of or name, 1 << len(bits))
            if (verdict := cel.selects(expressions, device.driver, device.traits)) is not False:
                reach |= bit
                # kube-scheduler gives the node up at an error, and may pick a device that dibs cannot hold.
                certain &= bool(verdict) and device.countable
                if not (device.taints and selectors.untolerated(device.taints, tolerations)):
                    usable.append((bit, device))
        return Choices(reach, usable if certain else [])


class Choices(NamedTuple):
    """The devices of a node that suit one request."""

    reach: int
    usable: list[tuple[int, Device]]  # each with its bit


class Stocked(dict[str, int]):
    """The room of a node that has DRA devices."""

    __slots__ = ("stock",)

    def __init__(self, room: Amounts, stock: Stock) -> None:
        super().__init__(room)
        self.stock = stock


def attached(room: Amounts, stock: Stock | None) -> Amounts:
    """Return the room, with the node's devices for the functions below to go by."""
    return Stocked(room, stock) if stock else room


def how_many(room: Amounts, taken: Amounts, needs: Amounts, most: int) -> int:
    """Return how many times `needs` fits the room's devices, given that it fits `most` times by amounts."""
    return room.stock.how_many(taken, needs, most) if isinstance(room, Stocked) else most


def competes(room: Amounts, taken: Amounts, wanted: Collection[str]) -> bool:
    """Return whether what is taken includes a wanted resource, or a device that could serve one."""
    if not taken.keys().isdisjoint(wanted):
        return True
    return isinstance(room, Stocked) and room.stock.overlaps(taken, dict.fromkeys(wanted, amounts.ONE))


def left(room: Amounts, taken: Amounts, name: str) -> int:
    """Return how much of one resource can still be booked in the room."""
    rest = max(room.get(name, 0) - taken.get(name, 0), 0)
    if isinstance(room, Stocked) and name in room.stock.served:
        return room.stock.how_many(taken, {name: amounts.ONE}, rest // amounts.ONE) * amounts.ONE
    return rest


def _allocated(taken: Amounts) -> frozenset[str]:
    """Return the particular devices among what is taken."""
    names = (name for name, value in taken.items() if value and requests.ALLOCATED in name)
    return frozenset(name.partition(requests.ALLOCATED)[2] for name in names)


def _supply_of(
    choices: Sequence[Choices], sizes: Sequence[int], matched: Sequence[str], place: int
) -> Supply:
    """Return the supply for the request at `place` of a group, whose devices share the `matched` traits."""
    keys = [("attributes", domain, name) for domain, _, name in (text.partition("/") for text in matched)]
    alike: dict[tuple[cel.Value | None, ...], list[int]] = {}  # the devices of each request, as bits
    for number, of_request in enumerate(choices):
        for bit, device in of_request.usable:
            if all(values := tuple(map(device.traits.get, keys))):
                alike.setdefault(values, [0] * len(choices))[number] |= bit
    return _lots(choices[place].reach, tuple(map(tuple, alike.values())), tuple(sizes), place)


@lru_cache(maxsize=1024)
def _lots(reach: int, alike: tuple[tuple[int, ...], ...], sizes: tuple[int, ...], place: int) -> Supply:
    costs, needed = [], 0
    for masks in alike:
        masks = tuple(mask & ~needed for mask in masks)  # Hardware whose partitions differ counts once.
        # Requests of the group that compete for devices each need room for all of them.
        wanted = [sum(n for n, other in zip(sizes, masks, strict=True) if other & mask) for mask in masks]
        have = [(mask.bit_count(), count) for mask, count in zip(masks, wanted, strict=True)]
        if all(masks) and (lots := min(devices // count for devices, count in have)):
            spare = min(devices - lots * count for devices, count in have)
            costs += [spare + 1, *[min(wanted)] * (lots - 1)]
            needed |= _union(masks)
    return Supply(reach, needed, sizes[place], tuple(accumulate(sorted(costs))))


@lru_cache(maxsize=4096)
def _how_many(taken: tuple[Demand, ...], needs: tuple[Demand, ...], most: int) -> int:
    """Like nodes with like bookings share one answer."""
    return next((count for count in range(most, 0, -1) if not any(_unsure(taken, needs, count))), 0)


def _unsure(taken: Sequence[Demand], needs: Sequence[Demand], count: int) -> Iterator[str]:
    """Yield each name that `count` times `needs` bears on, and that other requests could leave short."""
    supplies = {name: supply for name, _, supply in (*taken, *needs)}
    own = Counter({name: count * number for name, number, _ in needs})
    demands = own + Counter({name: number for name, number, _ in taken})
    reach = _union(supplies[name].reach for name in own)
    for name, supply in supplies.items():
        if name in own or supply.needed & reach:
            rivals = (other for other in supplies if _group(other) != _group(name))
            contested = {other: supplies[other].reach & supply.needed for other in rivals}
            lost = sum(min(demands[other], bits.bit_count()) for other, bits in contested.items())
            spoilt = bisect_right(supply.losses, min(lost, _union(contested.values()).bit_count()))
            if demands[name] > (len(supply.losses) - spoilt) * supply.size:
                yield name


def _group(name: str) -> str:
    """Return what the names of one group's requests have in common."""
    return name.partition(requests.SELECTION)[2].partition("-")[0] or name


def _union(masks: Iterable[int]) -> int:
    union = 0
    for mask in masks:
        union |= mask
    return union
