"""What is taken on a node or in a queue at some time: by what is confirmed, and by what is held."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property

from dibs.model import Amounts, Cache, Node, Pod, Reservation, amounts, pods, queues
from dibs.model.bookings.calendar import Entry
from dibs.model.bookings.occupancy import Use
from dibs.model.devices import requests, stock
from dibs.scheduling.capacity import until
from dibs.scheduling.fit import daemon_sets


def shape(cache: Cache, reservation: Reservation) -> Amounts:
    """What it takes of a node."""
    return {**cache.devices.by_selection(reservation, cache.with_share(reservation)), "pods": amounts.ONE}


def taken_by(cache: Cache, pod: Pod) -> Amounts:
    """What a user's pod takes of its node, in the terms of `shape`."""
    return {**pod.requests, **cache.devices.allocated_to(pod), "pods": amounts.ONE}


def shape_on(cache: Cache, reservation: Reservation, node: Node) -> Amounts:
    """What it takes of this node, on which a booked member may go without the devices that have failed."""
    is_booked = reservation.set in cache.calendar.entries and reservation.uid in cache.reservations
    if node.unhealthy and is_booked and (info := cache.info(reservation.uid)).has_room and info.node == node:
        return amounts.subtract(shape(cache, reservation), amounts.min_each(info.shortfall, node.unhealthy))
    return shape(cache, reservation)


def how_many(room: Amounts, taken: Amounts, needs: Amounts) -> int:
    """How many times `needs` fits beside what is taken. A node has each host port once."""
    fewest = None
    for name, value in needs.items():
        whole = room.get(name) or (
            amounts.ONE if name.startswith(amounts.PORT) else room.get(requests.class_resource(name), 0)
        )
        count = (whole - taken.get(name, 0)) // value
        if count <= 0:
            return 0
        if fewest is None or count < fewest:
            fewest = count
    return stock.how_many(room, taken, needs, fewest or 0)


def daemons_key(cache: Cache) -> int:
    """Differs whenever what DaemonSets leave of a node may, unless the node or a pod for it has changed."""
    return cache.daemon_pods.revision


def rooms(cache: Cache) -> Mapping[str, Amounts]:
    """By node: its capacity with all its devices healthy, less its DaemonSets."""

    def room_of(node: Node) -> Amounts:
        return stock.attached(pods.shared(daemon_sets.room(cache, node.recovered)), node.stock)

    return cache.scans.of(("rooms", daemons_key(cache)), room_of, True)


def held(cache: Cache, node: Node) -> Iterator[tuple[Reservation | None, Use]]:
    """Each reservation on the node, and each owner whose member is used up or has moved away."""
    seen = set()
    for pod in cache.pods.on_node[node.name].values():
        each = cache.reservations.get(pod.holder) if pod.holder else None
        if each and each.live and not pod.role and pod in cache.info(each.uid).left_behind:
            # Its key is not the set's, as the room comes on top of all that the set is confirmed for.
            yield each, Use(0, until.of_owner(cache, pod), amounts.load([pod]), each.uid)
        elif each and each.live:
            if each.uid not in seen and (its := cache.info(each.uid).node) and its.name == node.name:
                seen.add(each.uid)
                used = requests.without_classes(
                    amounts.of(cache.info(each.uid).occupants)
                )  # Devices have no top-up.
                taken = amounts.max_each(shape_on(cache, each, node), used)
                yield each, Use(0, until.on_node(cache, each, node.name), taken, each.set or each.uid)
        elif pod.membership and pod.membership.end and pod.membership.set in cache.sets:
            yield None, Use(0, until.of_owner(cache, pod), amounts.load([pod]), pod.membership.set)


def kept(cache: Cache, node: Node) -> Iterator[tuple[Reservation | None, Use]]:
    """As `held`, but without the reservations that only ask for room or close the node."""
    for holder, use in held(cache, node):
        info = cache.info(holder.uid) if holder else None
        # In a handover, only a bridge has the room for a moment.
        if info is None or info.has_room or not all(bridge.closes_node for bridge in info.bridges):
            yield holder, use


class Room:
    """The calendar as the set `own` sees it, while the cache stays as it is. Only entries that `count` do."""

    def __init__(self, cache: Cache, own: str = "", counts: Callable[[Entry], bool] | None = None) -> None:
        self._cache, self._own, self._counts = cache, own, counts
        self._entries, self._nodes = cache.calendar.entries, cache.calendar.nodes
        self._picky = counts is not None or own in self._entries

    def on_node(self, name: str, start: float, end: float) -> list[Use]:
        timeline = self._nodes.get(name)
        uses = timeline.between(start, end) if timeline else []
        if self._picky:
            uses = self._counted(uses)
        return uses + self.beyond_booked(name, self._held[name], start) if name in self._held else uses

    def holds_anything(self, name: str) -> bool:
        return name in self._held

    def booked(self, name: str, start: float, end: float) -> list[Use]:
        if (timeline := self._nodes.get(name)) is None:
            return []
        return self._counted(timeline.between(start, end))

    def beyond_booked(self, name: str, here: Sequence[Use], start: float) -> list[Use]:
        """Of what is held on the node, the part that lasts past `start` and that no entry stands for."""
        found, left = [], {}
        for use in here:
            if use.end > start and use.key != self._own and use.key not in self._cache.calendar.overlooked:
                if use.key not in left:
                    entry = self._entries.get(use.key)
                    left[use.key] = entry.on_nodes.get(name, {}) if entry and self.counts(entry) else {}
                if more := amounts.subtract(use.amount, left[use.key]):
                    found.append(use._replace(amount=more))
                left[use.key] = amounts.subtract(left[use.key], use.amount)
        return found

    def in_queue(self, name: str, start: float, end: float, without: Container[str] = ()) -> list[Use]:
        """With its descendants, and `without` the admissions that have these keys."""
        own = self._cache.sets.get(self._own)
        # The extension of a set that has ended takes its overstayers in again.
        taken_in = self._own if own and own.ended else None
        counted_in_own = self._cache.admissions.of_owners(self._own)
        admitted = (
            Use(0, each.until, each.amount, uid)
            for uid, each in self._cache.admissions.granted.items()
            if each.until > start
            and uid != self._own
            and uid not in counted_in_own
            and uid not in without
            and uid not in self._cache.calendar.overlooked
            and not (each.running and each.running.asker == taken_in)
            and each.counts_in(name, self.within)
        )
        return [*self.booked_in_queue(name, start, end), *admitted]

    def booked_in_queue(self, name: str, start: float, end: float) -> list[Use]:
        within = (each for at, each in self._cache.calendar.queues.items() if self.within(at, name))
        return self._counted([use for each in within for use in each.between(start, end)])

    def in_namespace(self, name: str, start: float, end: float) -> list[Use]:
        timeline = self._cache.calendar.namespaces.get(name)
        return self._counted(timeline.between(start, end)) if timeline else []

    def counts(self, entry: Entry) -> bool:
        return self._counts is None or self._counts(entry)

    def within(self, queue: str, ancestor: str) -> bool:
        return ancestor in self._lines.get(queue, ())

    def _counted(self, uses: list[Use]) -> list[Use]:
        if self._counts:
            return [use for use in uses if use.key != self._own and self._counts(self._entries[use.key])]
        return [use for use in uses if use.key != self._own] if self._picky else uses

    @cached_property
    def _held(self) -> Mapping[str, list[Use]]:
        cache = self._cache
        return cache.scans.of("held", lambda node: [use for _, use in held(cache, node)] or None, True)

    @cached_property
    def _lines(self) -> dict[str, set[str]]:
        """By queue: its own name and those of its ancestors."""
        known = self._cache.queues
        return {name: {each.name for each in queues.ancestors(known, name).queues} for name in known}


def stands(entry: Entry) -> bool:
    return not entry.lost
