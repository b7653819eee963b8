"""The soak's story about Jobs that Kueue manages. Their quota is ample, so only dibs can keep one waiting."""

from tests.builders import pod
from tests.harness.kueue import manifests
from tests.harness.kueue.steps import Kueue, gave_quota_back


def set_up(kueue):
    queue = manifests.cluster_queue("cpus", {"plain": 1000}, resource="cpu")
    kueue.set_up(queue, [manifests.flavor("plain")], "default")


def admitted_whole(team, name):
    """A gang gets no pod while it lacks room, then beats a stranger to all of it, and leaves nothing held."""
    kueue = Kueue(team.kube)

    def pods():
        return [each for each in team.pods() if each.name.startswith(f"{name}-")]

    team.vacate()
    (blocker,) = team.start(pod(team.name(), {"cpu": 2}, **team.at_home))
    team.create(manifests.job(name, {"cpu": 4}, 2, **team.at_home))
    team.wait(lambda: gave_quota_back(kueue.workload("default", name)), f"{name} gives its quota back")
    assert not pods(), team.report(f"{name} has no pod while half of it lacks room")

    team.delete(blocker, grace=0)
    team.wait(pods, f"{name} is admitted")
    stranger = team.create(pod(f"{team.name()}-stranger", {"cpu": 4}, **team.at_home))
    team.wait(lambda: len(pods()) == 2, f"{name} has both its pods")
    for each in pods():
        team.handed_over(each.name)
    assert not team.peek("Pod", stranger).node, team.report(f"{stranger} finds no room")

    done = {"metadata": {"annotations": {"sandbox.dibs.dev/run-seconds": "0"}}}
    for each in pods():
        team.kube.patch("Pod", each.name, done)
    team.wait(lambda: not kueue.room_of("default", name), f"the room of {name} goes when it ends")
    team.until(stranger, lambda found: found.node, "gets the room")
