"""One bridge for all the reservations whose room changes hands on a node at the same moment.

Each then takes steps 2 to 4 of the handover for its own part, and the last one releases the bridge. They take
turns, because a bridge keeps only one of the node's pod slots.
"""

from collections.abc import Sequence
from dataclasses import replace

from dibs.api import Purpose, Role
from dibs.model import Cache, Placeholder, Pod, Reservation, amounts
from dibs.scheduling.actions import Action, Create, ReleaseBridge, RequeueAt
from dibs.scheduling.context import Context
from dibs.scheduling.pod import eligibility

MOST_PARTS = 16
# One whose turn has not come by then makes a new bridge, so a reservation that is stuck stalls no other.
TURN_SECONDS = 5


def can_share(cache: Cache, bridge: Create, ctx: Context) -> bool:
    """Anti-affinity, host ports and devices make a bridge particular to its holder."""
    if bridge.purpose not in (Purpose.HANDOVER, Purpose.SWAP) or bridge.dry_run or bridge.replaces:
        return False
    if not isinstance(bridge.holder, Reservation) or ctx.now < ctx.memory.alone_until:
        return False
    assumed = cache.assumed.by_holder[bridge.holder.uid]
    has_devices = cache.nodes[bridge.node].devices_among(bridge.requests)
    has_claims = any(assumed[uid].pending.resource_claims for uid in bridge.for_pods)
    return not (bridge.like.repels or amounts.ports(bridge.requests) or has_devices or has_claims)


def neighbours(cache: Cache, bridge: Create) -> list[str]:
    """The other holders on the bridge's node that may need one too: an owner has come, or an ask is bound."""
    arriving = (cache.assumed.holder_of[uid] for uid in cache.assumed.on_node[bridge.node])
    granted = (pod.holder for pod in cache.pods.on_node[bridge.node].values() if pod.role is Role.ASK)
    return [uid for uid in dict.fromkeys([*arriving, *granted]) if uid != bridge.holder.uid]


def alike(one: Create, other: Create) -> bool:
    """A bridge carries its template's labels and namespace, for the anti-affinity of asks."""
    same_labels = (one.like.namespace, one.like.labels) == (other.like.namespace, other.like.labels)
    # A set's member may be about to inherit the very ask that the other would swap.
    return same_labels and one.node == other.node and set(one.covers).isdisjoint(other.covers)


def shared(first: Create, others: Sequence[Create]) -> Create:
    every = [first, *others]
    return replace(
        first,
        seed=" ".join(each.seed for each in every),
        requests=amounts.total(each.requests for each in every),
        shared_with=tuple(others),
    )


def await_turn(cache: Cache, part: Placeholder, ctx: Context) -> Action | None:
    """For a part whose holds are all there. After a restart, a later part may be the one that has begun."""
    line = cache.pods.sharing(part)
    has_begun = any(uid not in cache.pods for other in line for uid in other.covers)
    if not line or (line[0].uid == part.uid and not has_begun):
        return None
    deadline = part.created + TURN_SECONDS
    return RequeueAt(deadline) if ctx.now < deadline else ReleaseBridge(part)


def has_moved_on(cache: Cache, bridge: Placeholder, owner: Pod) -> bool:
    """For a part that a restart brings back: whether others have got the owner's room since."""
    if not bridge.part_of or bridge.holder not in cache.reservations:
        return False
    others = cache.assumed.by_holder[bridge.holder].values()
    return eligibility.overflow(cache.info(bridge.holder), owner, others) is not None
