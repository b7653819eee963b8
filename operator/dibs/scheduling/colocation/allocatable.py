"""A node's batch allocatable, and the patches that advertise and withdraw it.

The offer is ratio x (allocatable - what non-borrowers use) on the basis `metrics`, ratio x what holds keep
idle on the basis `holds`, where a node that holds no memory lends none, and 0 under `pressure`. An offer that
is based on metrics is updated only when it changes by 10% of itself and 1% of the node.
"""

from dibs.api import Json, names
from dibs.api.colocation import LENT, Colocation
from dibs.model import Amounts, Node, amounts, offers
from dibs.model.offers import Offer
from dibs.scheduling.colocation.node_pods import NodePods
from dibs.scheduling.colocation.usage import SmoothedUsage

# A measured amount has moved if it differs by this share of itself, and by this share of the node.
OF_ITSELF, OF_THE_NODE = 0.1, 0.01


def share(config: Colocation, spare: Amounts) -> Amounts:
    whole = {name: spare.get(name, 0) * config.ratio // 100 // offers.UNIT[name] for name in LENT}
    return {name: value * offers.UNIT[name] for name, value in whole.items() if value}


def lendable(config: Colocation, node: Node, here: NodePods, smoothed: SmoothedUsage) -> Amounts:
    """What the node can lend, pressure aside."""
    if not smoothed.at:
        return share(config, here.idle)
    unmeasured = amounts.of(pod for pod in here.owners if pod.uid not in smoothed.covered)
    return share(config, amounts.subtract(node.allocatable, amounts.total([smoothed.use, unmeasured])))


def advertise(
    config: Colocation,
    node: Node,
    lendable: Amounts,
    smoothed: SmoothedUsage,
    reclaiming: tuple[float, Amounts] | None,
) -> Json | None:
    """The patch for the node's status, if one is due. While room is taken back, any drop counts.

    `reclaiming` says since when that is so, and what borrowers may keep.
    """
    basis = "pressure" if smoothed.pressure else "metrics" if smoothed.at else "holds"
    offer, wanted = (
        Offer(config.batch_names, basis, [*smoothed.pressure]),
        {} if smoothed.pressure else lendable,
    )
    if reclaiming and not (node.offer and node.offer.recalled == reclaiming[0]):
        offer = offer._replace(recalled=reclaiming[0], ceiling=reclaiming[1])
    elif node.offer:
        offer = offer._replace(recalled=node.offer.recalled, ceiling=node.offer.ceiling)
    stated = offers.native(offer.names, node.allocatable)

    def moved(name: str) -> bool:
        old, new = stated.get(name, 0), wanted.get(name, 0)
        exact = basis != "metrics" or (reclaiming and new < old)
        slack = 0 if exact else max(OF_ITSELF * old, OF_THE_NODE * node.allocatable.get(name, 0))
        return abs(new - old) > slack

    if offer == node.offer and not any(map(moved, LENT)):
        return None
    return _patch(node, offers.render(offer), offers.batch(offer.names, wanted))


def withdraw(node: Node) -> Json:
    return _patch(node, None, {})


def _patch(node: Node, note: str | None, stated: Json) -> Json:
    resources = {**dict.fromkeys(node.offer.names.values() if node.offer else ()), **stated}
    return {
        "metadata": {"annotations": {names.LENDING: note}},
        "status": {"capacity": resources, "allocatable": resources},
    }
