"""Slim records of DeviceClasses and ResourceSlices, and what they add to a node."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from dibs.api import Json, names
from dibs.model import amounts
from dibs.model.classes import version_of
from dibs.model.devices.requests import OF_CLASS
from dibs.model.devices.stock import Device, Selections, Selectors, Stock
from dibs.model.devices.taints import TaintRule
from dibs.model.index import Index
from dibs.model.nodes import Node
from dibs.model.pods import shared
from dibs.model.store import Store, changes

# Before a class's name, this makes an extended resource that the class serves.
IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"


class DeviceClass(NamedTuple):
    version: int
    name: str
    created: str
    extended: tuple[str, ...]  # the extended resources that it serves
    config: tuple[Json, ...]
    selectors: Selectors
    counts_as: str = (
        ""  # an extended resource that is the same to a queue, though the class does not serve it
    )

    @classmethod
    def parse(cls, raw: Json) -> "DeviceClass":
        meta, spec = raw["metadata"], raw.get("spec") or {}
        extended = filter(None, (IMPLICIT_RESOURCE + meta["name"], spec.get("extendedResourceName")))
        created, config = meta.get("creationTimestamp", ""), tuple(spec.get("config") or ())
        counts_as = (meta.get("annotations") or {}).get(names.COUNTS_AS, "").strip()
        selectors = tuple(selector["cel"]["expression"] for selector in spec.get("selectors") or ())
        return cls(version_of(raw), meta["name"], created, tuple(extended), config, selectors, counts_as)


def serving(classes: Mapping[str, DeviceClass], resource: str) -> DeviceClass | None:
    """Of several classes, kube-scheduler takes the newest, and then the first by name."""
    found = sorted((each for each in classes.values() if resource in each.extended), key=lambda c: c.name)
    return max(found, key=lambda each: each.created, default=None)


def selectors_by_resource(classes: Mapping[str, DeviceClass]) -> dict[str, Selectors]:
    """Return the selectors behind each name under which pods can ask for a class's devices."""
    own = {name + OF_CLASS: device_class.selectors for name, device_class in classes.items()}
    extended = (name for device_class in classes.values() for name in device_class.extended)
    return own | {name: server.selectors for name in extended if (server := serving(classes, name))}


class Slice(NamedTuple):
    version: int
    name: str
    node: str  # empty if its devices are not local to one node
    pool: str  # driver/pool
    generation: int
    parts: int  # how many slices this generation of the pool has
    devices: Mapping[str, Device]  # by driver/pool/name

    @classmethod
    def parse(cls, raw: Json) -> "Slice":
        spec, name = raw["spec"], raw["metadata"]["name"]
        node, pool = spec.get("nodeName", ""), f"{spec['driver']}/{spec['pool']['name']}"
        devices = {f"{pool}/{d['name']}": Device.parse(d, pool) for d in spec.get("devices") or ()}
        generation, parts = spec["pool"].get("generation", 0), spec["pool"]["resourceSliceCount"]
        return cls(version_of(raw), name, node, pool, generation, parts, devices)


class SliceStore(Store[Slice]):
    def __init__(self) -> None:
        super().__init__(Slice.parse)
        self.on_node: Index[str, Slice] = Index()
        self.listeners.append(self._reindex)

    def _reindex(self, old: Slice | None, new: Slice | None) -> None:
        for each, present in changes(old, new):
            self.on_node.put(each.node, each.name, each, present and bool(each.node))


def with_devices(
    node: Node,
    slices: Collection[Slice],
    served: Mapping[str, Selectors],
    selections: Selections,
    rules: Collection[TaintRule],
) -> Node:
    """Return the node with its devices, and with as many of each resource as its class may select."""
    if not (slices or node.devices):
        return node
    current = sorted((s for s in slices if not _superseded(s, slices)), key=lambda each: each.generation)
    devices = {name: device for part in current for name, device in _tainted(part, rules, served).items()}
    without_plugin = shared({name: served[name] for name in served if not node.allocatable.get(name)})
    stock = Stock(devices, without_plugin, selections)
    counts = {selectors: len(stock.candidates(selectors)) for selectors in set(without_plugin.values())}
    by_dra = {
        name: counts[selectors] * amounts.ONE
        for name, selectors in without_plugin.items()
        if counts[selectors]
    }
    taints = {name: device.taints for name, device in devices.items()}
    return replace(node, devices=taints, by_dra=shared(by_dra), stock=stock if devices else None)


def _tainted(part: Slice, rules: Iterable[TaintRule], served: Mapping[str, Selectors]) -> dict[str, Device]:
    """Return the slice's devices, with the taints of the rules that select them."""
    devices = dict(part.devices)
    for rule in (each for each in rules if each.reaches(part.pool)):
        if (of_class := served.get(rule.device_class + OF_CLASS) if rule.device_class else ()) is None:
            continue
        for name, device in devices.items():
            if rule.selects(name.rpartition("/")[2], device.driver, device.traits, of_class):
                devices[name] = device._replace(taints=(*device.taints, *rule.taints))
    return devices


def _superseded(old: Slice, slices: Collection[Slice]) -> bool:
    """While a driver publishes a pool anew, a device that is in either generation has not gone."""
    newer = [each for each in slices if each.pool == old.pool and each.generation > old.generation]
    return bool(newer) and len(newer) >= newer[0].parts
