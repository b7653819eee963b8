"""The names under which pods can ask for one kind of device. A queue's limit on one of them covers all."""

from collections.abc import Collection, Iterable, Mapping

from dibs.model.amounts import Amounts
from dibs.model.devices.requests import OF_CLASS, by_class
from dibs.model.devices.slices import IMPLICIT_RESOURCE, DeviceClass

Aliases = Mapping[str, frozenset[str]]  # by a name that a queue limits: all that count against it


def of(classes: Iterable[DeviceClass], limited: Collection[str]) -> Aliases:
    aliases: dict[str, frozenset[str]] = {}
    for device_class in classes:
        own = (device_class.name + OF_CLASS, *device_class.extended, device_class.counts_as)
        same = frozenset(filter(None, own))
        for name in same.intersection(limited):
            aliases[name] = aliases.get(name, frozenset()) | same
    return aliases


def applied(aliases: Aliases, amount: Amounts) -> Amounts:
    """The amount as queues count it. To apply this twice would count devices twice."""
    amount = by_class(amount)
    sums = {name: sum(amount.get(alias, 0) for alias in same) for name, same in aliases.items()}
    return {**amount, **{name: value for name, value in sums.items() if value}} if sums else amount


def unlimited_gpus(aliases: Aliases, limited: Collection[str], on_nodes: Iterable[str]) -> list[str]:
    """The GPUs that DRA serves while only a device plugin's are limited, or the other way round."""
    covered = {alias for name in limited for alias in aliases.get(name, [name])}
    by_dra = {name.endswith(OF_CLASS) for name in limited if _names_gpus(name)}
    return sorted(
        name
        for name in on_nodes
        if _names_gpus(name) and name not in covered and by_dra == {not name.endswith(OF_CLASS)}
    )


def _names_gpus(resource: str) -> bool:
    return "gpu" in resource.lower() and not resource.startswith(IMPLICIT_RESOURCE)
