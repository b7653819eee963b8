"""The taints that keep claims off a device: those in its ResourceSlice, and those of DeviceTaintRules.

The rules are read in v1, v1beta2 or v1alpha3, whichever the cluster serves. Only NoSchedule and NoExecute
have any effect.
"""

from collections.abc import Iterable
from typing import NamedTuple

from dibs.api import Json
from dibs.model.classes import version_of
from dibs.model.devices import cel

# Unlike on a node, every other effect is only for information: None, and any that Kubernetes may add.
BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")


def blocking(taints: Iterable[Json]) -> tuple[Json, ...]:
    return tuple(taint for taint in taints if taint.get("effect") in BLOCKING_EFFECTS)


class TaintRule(NamedTuple):
    version: int
    taints: tuple[Json, ...]  # its one taint, or none if it keeps no claim off any device
    # Each of the rest selects all devices if it is empty.
    driver: str
    pool: str
    device: str
    # Only Kubernetes 1.34 has these two.
    device_class: str
    selectors: tuple[str, ...]

    @classmethod
    def parse(cls, raw: Json) -> "TaintRule":
        stated = raw["spec"].get("deviceSelector")
        selector = stated or {}
        return cls(
            version=version_of(raw),
            taints=() if stated is None else blocking([raw["spec"]["taint"]]),
            driver=selector.get("driver", ""),
            pool=selector.get("pool", ""),
            device=selector.get("device", ""),
            device_class=selector.get("deviceClassName", ""),
            selectors=tuple(each["cel"]["expression"] for each in selector.get("selectors") or ()),
        )

    def reaches(self, pool: str) -> bool:
        """Whether it may taint a device of this driver/pool."""
        driver, _, name = pool.partition("/")
        return bool(self.taints) and self.driver in ("", driver) and self.pool in ("", name)

    def selects(self, name: str, driver: str, traits: cel.Traits, of_class: Iterable[str]) -> bool:
        """Whether it taints this device of a pool that it reaches. A selector that dibs cannot read does."""
        readable = (each for each in (*of_class, *self.selectors) if not cel.error(each))
        return self.device in ("", name) and bool(cel.selects(readable, driver, traits))
