"""Slim records of maintenance windows, and the store that finds those of a node."""

from collections.abc import Sequence
from dataclasses import dataclass

from dibs.api import Json, nulls, selectors
from dibs.api.maintenance_window import MaintenanceWindowSpec, MaintenanceWindowStatus
from dibs.api.selectors import Labels, Selector
from dibs.model import schedules
from dibs.model.custom_resource import CustomResource, spec_error
from dibs.model.nodes import Node
from dibs.model.schedules import Times
from dibs.model.store import Store, by_uid


@dataclass(slots=True)
class Maintenance(CustomResource):
    KIND = "MaintenanceWindow"

    status: MaintenanceWindowStatus
    node_names: frozenset[str] = frozenset()
    selector: Selector | None = None
    times: Times | None = None  # None if the spec is bad, or the object is being deleted
    spec_error: str = ""

    def covers(self, node: Node) -> bool:
        if self.selector is None:
            return node.name in self.node_names
        return selectors.matches(self.selector, node.labels)

    @property
    def claim(self) -> tuple[object, ...] | None:
        """The nodes and times that this window takes out of the calendar, for comparison."""
        return (self.node_names, self.selector, self.times) if self.times else None


def parse(raw: Json) -> Maintenance:
    window, stored = Maintenance.begin(raw, MaintenanceWindowStatus), nulls.dropped(raw.get("spec") or {})
    try:
        schedule = schedules.parse({**stored["schedule"], "leadTime": 0})
        spec = MaintenanceWindowSpec.model_validate(stored)
    except Exception as error:
        window.spec_error = spec_error(error)
        return window
    window.node_names = frozenset(spec.node_names or ())
    window.selector = selectors.parse(stored["nodeSelector"]) if spec.node_selector else None
    window.times = None if window.deleting else Times(schedule)
    return window


def claims_differ(old: Maintenance | None, new: Maintenance | None) -> bool:
    """Whether a change of the store matters to the calendar. A new status does not."""
    return (old and old.claim) != (new and new.claim)


class MaintenanceStore(Store[Maintenance]):
    def __init__(self) -> None:
        super().__init__(parse, by_uid)
        self.revision = 0  # counts the changes that matter to the calendar
        self._on_node: dict[str, tuple[Labels, Sequence[Maintenance]]] = {}
        self.listeners.append(self._changed)

    def on_node(self, node: Node) -> Sequence[Maintenance]:
        """The windows that cover the node and have `times`, which may lie in the past."""
        if not self:
            return ()
        known = self._on_node.get(node.name)
        if known is None or known[0] is not node.labels:
            windows = tuple(window for window in self.values() if window.times and window.covers(node))
            known = self._on_node[node.name] = node.labels, windows
        return known[1]

    def forget_node(self, name: str) -> None:
        self._on_node.pop(name, None)

    def _changed(self, old: Maintenance | None, new: Maintenance | None) -> None:
        self._on_node.clear()
        self.revision += claims_differ(old, new)
