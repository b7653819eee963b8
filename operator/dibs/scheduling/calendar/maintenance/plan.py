"""The next action for one MaintenanceWindow: write its status, and delete it some time after its end."""

from dataclasses import dataclass

from dibs.api.maintenance_window import MAX_LISTED, MaintenancePhase, MaintenanceWindowStatus
from dibs.model import Cache, Maintenance
from dibs.model.custom_resource import instant
from dibs.scheduling import conditions
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.calendar.maintenance import conflicts
from dibs.scheduling.calendar.maintenance.conflicts import Conflict
from dibs.scheduling.conditions import Reason

NAMED_IN_MESSAGE = 5


@dataclass(frozen=True)
class UpdateMaintenanceStatus:
    maintenance: Maintenance
    status: MaintenanceWindowStatus


@dataclass(frozen=True)
class DeleteMaintenance:
    maintenance: Maintenance


MaintenanceAction = UpdateMaintenanceStatus | DeleteMaintenance | RequeueAt


def next_action(cache: Cache, uid: str, now: float, retention: float) -> MaintenanceAction:
    maintenance = cache.maintenance.get(uid)
    if maintenance is None or maintenance.deleting:
        return RequeueAt()
    if (status := render(cache, maintenance, now)) != maintenance.status:
        return UpdateMaintenanceStatus(maintenance, status)
    if maintenance.times is None:
        return RequeueAt()
    if window := maintenance.times.window(now):
        return RequeueAt(window.start if now < window.start else window.end)
    due = maintenance.ended_at + retention
    return DeleteMaintenance(maintenance) if now >= due else RequeueAt(due)


def render(cache: Cache, maintenance: Maintenance, now: float) -> MaintenanceWindowStatus:
    if maintenance.times is None:
        return inactive(maintenance, "Invalid", Reason.INVALID_SPEC, maintenance.spec_error, now)
    if (window := maintenance.times.window(now)) is None:
        return inactive(maintenance, "Ended", Reason.EXPIRED, "No window is left", now)
    nodes, in_the_way = sorted(cache.nodes_under(maintenance)), conflicts.current(cache, maintenance, now)
    displaced = [conflict for conflict in in_the_way if conflict.obstacle]
    if len(displaced) < len(in_the_way):
        reason, message = Reason.MOVING, "Bookings or reservations are moving to other nodes"
    elif displaced:
        reason, message = Reason.DISPLACING, f"These cannot move: {_some(list(map(_title, displaced)))}"
    else:
        reason, message = Reason.CLEAR, "Nothing that is booked or reserved needs the nodes at that time"
    return MaintenanceWindowStatus.of(
        {"node_count": len(nodes), "displaced_count": len(displaced)},
        observed_generation=maintenance.generation,
        phase="Scheduled" if now < window.start else "Active",
        conditions=[
            conditions.condition(maintenance, "Ready", reason is Reason.CLEAR, reason, message, now),
            *conditions.warning(maintenance, {Reason.NO_SUCH_NODE: unmatched(cache, maintenance)}, now),
        ],
        nodes=nodes[:MAX_LISTED],
        window={"start": instant(window.start), "end": instant(window.end)},
        displaced=[conflict.displaced for conflict in displaced[:MAX_LISTED]],
    )


def inactive(
    maintenance: Maintenance, phase: MaintenancePhase | None, reason: Reason, message: str, now: float
) -> MaintenanceWindowStatus:
    """The status of a window that takes no node out of the calendar."""
    return MaintenanceWindowStatus.of(
        observed_generation=maintenance.generation,
        phase=phase,
        conditions=[conditions.condition(maintenance, "Ready", False, reason, message, now)],
    )


def unmatched(cache: Cache, maintenance: Maintenance) -> str:
    """A warning, if a name or the selector matches no node."""
    if absent := sorted(maintenance.node_names - cache.nodes.keys()):
        return f"No node is named {_some(absent)}"
    return "" if cache.nodes_under(maintenance) else "No node matches spec.nodeSelector"


def _title(conflict: Conflict) -> str:
    kind, *name = conflict.identity.values()
    return f"{kind} {'/'.join(name)}" + " (only its windows at that time)" * conflict.recurs


def _some(names: list[str]) -> str:
    more = len(names) - NAMED_IN_MESSAGE
    return ", ".join(names[:NAMED_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")
