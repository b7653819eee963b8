"""The soak's story about GPUs that DRA serves. The home node has two, for which a stranger waits."""

from tests.builders import claiming, pod, reservation


def shared_out(team, name):
    team.create(
        reservation(name, {"cpu": 2}, app=name, template=team.at_home | claiming("two"), allocateOnce=False)
    )
    team.ready(name)
    stranger = team.create(pod(f"{team.name()}-stranger", {}, **team.at_home, **claiming("one")))
    inside = []
    for _ in range(team.random.randint(3, 8)):
        if len(inside) == 2:
            leaver = inside.pop(team.random.randrange(2))
            team.delete(leaver, grace=team.random.choice([None, None, 0]))
            team.gone(leaver)
        inside.append(team.arrive(name, 1, **claiming(team.random.choice(["one", "tuned"]))))
    assert not team.peek("Pod", stranger).node, team.report(f"{stranger} has no device")
    team.delete(stranger, grace=0)
