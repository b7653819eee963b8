"""One kill meets each kind of batch after each of its writes under a bridge, on a real control plane."""

import math

from tests.faults.batches import scenes
from tests.harness.expect import at_once
from tests.harness.proxy import DROP, HOLD
from tests.harness.waiting import until

# The writes of each up to the release of its bridge. The tests in memory go on to the last status.
STEPS = {"scale-up": 6, "scale-down": 4}
SECONDS = 60


def test_a_kill_after_any_write_of_a_batch_is_repaired(kube, expect, proxy, launch):
    steps = {
        scenes.Scene(kube, scenes.KINDS[kind], f"{kind}-{step:02}"): step
        for kind, most in STEPS.items()
        for step in range(1, most + 1)
    }

    def writes(scene):
        return lambda call: call.sort == "write" and call.name.startswith(scene.name)

    def story(scene):
        return "\n".join(f"{call} {call.status}" for call in proxy.calls if writes(scene)(call))

    def wait(check, what, nudging=True):
        def behind():
            for scene in steps if nudging else ():
                scene.nudge()
            return [scene for scene in steps if not check(scene)]

        until(lambda: not behind(), lambda: f"{behind()} {what}. The first:\n{story(behind()[0])}", SECONDS)

    def play(stage):
        stages = {scene: stage(scene) for scene in steps}
        while any(reached := at_once(lambda each: next(each, None), stages.values())):
            conditions = dict(zip(stages, reached, strict=True))
            wait(lambda scene, due=conditions: not due[scene] or due[scene](), "are set", nudging=False)

    expect.priority(scenes.STRANGER_PRIORITY)
    expect.priority(scenes.OWNER_PRIORITY, preempts=False)
    launch()
    play(scenes.Scene.prepare)
    kube.control_plane.scheduler.pause()
    play(scenes.Scene.ask)
    kube.operator.pause()
    kube.control_plane.scheduler.resume()
    play(scenes.Scene.begin)

    rules = {scene: proxy.after(writes(scene), HOLD, step) for scene, step in steps.items()}
    for scene, step in steps.items():
        proxy.before(writes(scene), HOLD, step + 1, math.inf)
    kube.operator.resume()
    wait(lambda scene: rules[scene].hits or scene.is_done(), "reach their step")
    kube.operator.kill()
    proxy.release(DROP)
    assert {scene.kind for scene in steps if scene.pods("bridge")} == {scenes.KINDS[kind] for kind in STEPS}

    launch()
    wait(lambda scene: scene.is_done() or scene.thieves(), "are done")
    kube.audit.settle()
    robbed = [scene for scene in steps if scene.thieves()]
    assert not robbed, f"strangers got into {robbed}. The first:\n{story(robbed[0])}"
    assert not [pod.name for pod in kube.audit.pods() if pod.evicted and pod.role != "bridge"]
