"""A brute-force check of what is confirmed. It reads stored objects, and shares no code with the operator."""

import json
from collections import Counter


def overbooked(confirmed, capacities, limits):
    """`confirmed` has (set, spans, size of a member). Return when a node or a queue has too much."""
    found = []
    for instant in sorted({start for _, spans, _ in confirmed for start, _ in spans}):
        on_node, in_queue = Counter(), Counter()
        for stored, spans, size in confirmed:
            if any(start <= instant < end for start, end in spans):
                confirmation = json.loads(stored["metadata"]["annotations"]["dibs.dev/confirmation"])
                plan = [(0, confirmation["nodes"]), *confirmation.get("laterNodes", ())]
                nodes = [nodes for start, nodes in plan if start <= instant][-1]["work"]
                assert sum(nodes.values()) == stored["spec"]["tasks"][0]["replicas"]
                on_node.update({name: count * size for name, count in nodes.items()})
                in_queue[stored["metadata"]["labels"]["dibs.dev/queue"]] += sum(nodes.values()) * size
        found += [(instant, name) for name, used in on_node.items() if used > capacities.get(name, 0)]
        found += [(instant, name) for name, used in in_queue.items() if used > limits[name]]
    return found
