"""The owners that a member has left behind on a failing node, and which of them still use up its amount.

The member holds its whole amount on its new node, so that each of them can be replaced there. But those
that still run count as if they had come along, so a cordon gives a team no more than it has booked.

They do not count while their node is not Ready.
"""

from dibs.model import Cache, Pod, ReservationInfo
from dibs.model.nodes import NOT_READY
from dibs.scheduling.capacity import until


def counted(cache: Cache, info: ReservationInfo) -> list[Pod]:
    """Those that count beside the member's other owners: all but the dead, and those that stop soon."""
    return [
        pod
        for pod in info.left_behind
        if cache.nodes[pod.node].unavailable != NOT_READY
        and not (pod.deleting and pod.grace <= until.BRIEF_GRACE_SECONDS)
    ]


def remark(cache: Cache, info: ReservationInfo) -> str:
    """A sentence to add to the member's message, if it has left owners behind."""
    if not info.left_behind:
        return ""
    nodes = ", ".join(sorted({pod.node for pod in info.left_behind}))
    return (
        f". It has moved, and left {len(info.left_behind)} of its owners on {nodes}, "
        f"with {len(counted(cache, info))} counting against its amount"
    )
