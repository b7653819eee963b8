"""A reservation's status."""

from typing import NamedTuple

from dibs.api.reservation import Phase, ReservationStatus
from dibs.model import Pod, ReservationInfo, amounts
from dibs.model.custom_resource import ENDED
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Cut, Reason


class PhaseResult(NamedTuple):
    phase: Phase
    reason: Reason
    message: str
    node: str = ""
    nominated: str = ""
    capped: str = ""  # a warning, if its queue does not allow its priority
    cut: Cut | None = None
    downtime: str = ""  # a warning, if it cannot leave a node that is due for maintenance
    held_until: float = 0
    gap: str = ""  # a warning, if dibs cannot follow the controllers of its owners
    reclaim_within: str = ""


def lending_notice(within: str) -> str:
    return f"Idle room is lent, so an owner may wait up to {within} for it"


def render(
    info: ReservationInfo, result: PhaseResult, now: float, owners: list[Pod] | None = None
) -> ReservationStatus:
    reservation = info.reservation
    phase, reason, message, node, nominated, capped, cut, downtime, held_until, gap, within = result
    owners = sorted(info.owners if owners is None else owners, key=lambda pod: pod.uid)
    reserved = amounts.resources(info.amount)
    allocated = {name: value for name, value in amounts.of(owners).items() if name in reserved}
    lent = {} if phase in ENDED else info.lent
    cap = {} if reservation.max_owners is None else {"pods": reservation.max_owners * amounts.ONE}
    placed = (True, "Scheduled", f"Placed on {node}") if node else (False, reason, message)
    # A set warns for its members.
    fraction = "" if reservation.set or phase in ENDED else reservation.fraction
    warnings = {Reason.MAINTENANCE: downtime}
    warnings |= {Reason.EXTENSION_CUT: cut.message if cut and phase not in ENDED else ""}
    warnings |= {Reason.FRACTION: fraction, Reason.PRIORITY_CAPPED: capped, Reason.UNSEEN_CONTROLLER: gap}
    warnings[Reason.CLAIM_CHANGED] = "" if phase in ENDED else info.devices.warning
    return ReservationStatus.of(
        observed_generation=reservation.generation,
        phase=phase,
        conditions=[
            conditions.condition(reservation, "Scheduled", *placed, now),
            conditions.condition(reservation, "Ready", reason is Reason.AVAILABLE, reason, message, now),
            *conditions.warning(reservation, warnings, now),
        ],
        node_name=node,
        previous_node_name=not node and reservation.last_node,
        nominated_node_name=nominated,
        allocatable=node and amounts.render({**reserved, **cap}),
        allocated=amounts.render(allocated),
        lent=amounts.render(lent),
        reclaim_within=within,
        shortfall=node and phase not in ENDED and amounts.render(info.shortfall),
        current_owners=[
            pod.reference for pod in (*owners, *sorted(info.left_behind, key=lambda pod: pod.uid))
        ],
        nominations=phase == Phase.AVAILABLE and [pod.reference for pod in info.nominees],
        usage=amounts.usage(allocated, reserved, lent),
        expires_at=conditions.timestamp(cut.end if cut else reservation.deadline),
        held_until=conditions.timestamp(held_until),
    )
