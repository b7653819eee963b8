"""In some weeks a booking names a custom workload, whose pods belong to it through other controllers."""

from tests.fake import chains
from tests.weeks import workloads

# Those whose pods a ReplicaSet replaces, so that the rules on evictions stay the same.
BETWEEN = {chain[0]: chain[1:] for chain in reversed(chains.CHAINS) if chain[-1] == "ReplicaSet"}


def owners(week, app):
    rule = {"labelSelector": {"matchLabels": {"app": app}}}
    if week.seed % 10 in (7, 9) and week.has("chains"):
        rule["controller"] = {"kind": week.random(f"{app} chain").choice(sorted(BETWEEN)), "name": app}
    return [rule]


class Served(workloads.Workload):
    """Its controllers are made an instant before its pods, which is sooner than a slow watch brings them."""

    def __init__(self, week, template, replicas, above):
        super().__init__(week, template, replicas, "ReplicaSet")
        workload = chains.thing(above["kind"], above["name"], template["metadata"]["namespace"])
        workload["metadata"]["uid"] = above["name"]
        own = chains.grow(week.server.apply, workload, BETWEEN[above["kind"]], self.name)
        self._template = chains.below(own, self._template)
