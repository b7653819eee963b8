"""The DaemonSets that take room from a booking or a set, for a user who sees the whole cluster."""

from collections import defaultdict

from dibs.api import Json
from dibs.model import Amounts, Cache, amounts, daemon_pods
from dibs.model.sets import Task
from dibs.scheduling.calendar import sites
from dibs.scheduling.capacity import room
from dibs.scheduling.fit import daemon_sets, node_rules


def in_the_way(cache: Cache, tasks: list[Task]) -> list[Json]:
    """Each DaemonSet that takes a resource of which a node would otherwise have enough for more members."""
    taken: dict[str, dict[str, Amounts]] = defaultdict(dict)  # by DaemonSet and node
    for task in tasks:
        owner, needs = sites.owner(cache, task.member), room.shape(cache, task.member)
        for node in cache.nodes.values():
            if node_rules.unfit_reason(owner, node):
                continue
            left, without = daemon_sets.room(cache, node), room.how_many(node.capacity, {}, needs)
            scarce = {
                name for name, value in needs.items() if room.how_many(left, {}, {name: value}) < without
            }
            for pod in daemon_sets.counted_pods(cache, node):
                if (name := daemon_pods.daemon_set_of(pod)) and scarce & {"pods", *pod.requests}:
                    taken[name][node.name] = pod.requests
    return [
        {"daemonSet": name, "requests": amounts.render(on_nodes[min(on_nodes)]), "nodes": sorted(on_nodes)}
        for name, on_nodes in sorted(taken.items())
    ]
