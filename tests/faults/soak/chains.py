"""The soak's story about a custom workload, whose pods belong to it through a Deployment and a ReplicaSet."""

from tests.builders import workload
from tests.fake import chains


def through_a_deployment(team, name):
    def deploy(model):
        """No such kind is served, so the garbage collector leaves its dependents alone."""
        above = chains.thing("Model", model)
        above["metadata"]["uid"] = model
        like = team.owner(name, 4, restartPolicy="Always")
        made = team.create(chains.below(above, workload("Deployment", team.name(), like)))
        return team.wait(lambda: [p.name for p in team.pods() if p.name.startswith(f"{made}-")], "has a pod")[
            0
        ]

    owners = [{"controller": {"kind": "Model", "name": name, "namespace": "default"}}]
    team.reserve(name, 8, allocateOnce=False, owners=owners)
    outsider = deploy(f"{name}-other")
    team.handed_over(deploy(name))
    assert not team.peek("Pod", outsider).node, team.report(f"{outsider} belongs to another Model, and waits")
