"""Something goes wrong at each write of each kind of handover."""

import pytest

from tests.harness import mutants
from tests.harness.lanes import KINDS
from tests.harness.proxy import DROP


def test_a_kill_after_any_write_is_repaired(kube, proxy, launch, lanes):
    launch()
    lanes.lay()
    lanes.hold()
    kube.operator.kill()
    proxy.release(DROP)

    launch()
    lanes.finish()


@pytest.mark.slow
def test_any_write_may_be_applied_and_its_reply_lost(proxy, launch, lanes):
    launch()
    lanes.lay()
    lanes.at_each_step(proxy.after, DROP)
    lanes.begin()
    lanes.reach()
    lanes.finish()


@pytest.mark.slow
def test_any_write_may_meet_a_conflict(proxy, launch, lanes):
    launch()
    lanes.lay()
    lanes.at_each_step(proxy.before, 409)
    lanes.begin()
    lanes.reach()
    lanes.finish()


@pytest.mark.slow
def test_any_write_may_be_throttled_and_fail_more_often_than_the_client_retries(proxy, launch, lanes):
    launch()
    lanes.lay()
    lanes.at_each_step(proxy.before, lambda lane: (429, 500, 503)[(lane.step + len(lane.rule.hits)) % 3], 6)
    lanes.begin()
    lanes.reach()
    lanes.finish()


@pytest.mark.parametrize("victim", ["hold", "owner", "reservation", "node"])
@pytest.mark.slow
def test_after_any_write_someone_may_delete_the(victim, kube, proxy, launch, lanes):
    def delete(lane):
        if victim == "hold":
            for pod in kube.list(
                "Pod", "dibs-holds", f"dibs.dev/role!=bridge,dibs.dev/holder-uid={holder(lane)}"
            ):
                kube.audit.sabotage(pod["metadata"]["uid"])
                kube.delete("Pod", pod["metadata"]["name"], "dibs-holds", grace=0)
        elif victim == "owner":
            kube.delete("Pod", lane.owner, grace=0)
        else:
            kube.delete(victim.title(), lane.name)

    def holder(lane):
        return (kube.get("Reservation", lane.name) or kube.get("Pod", lane.owner))["metadata"]["uid"]

    def ended(lane, own):
        if lane.done(own) or victim in ("reservation", "node"):
            return True
        if victim == "hold":
            return lane.bound(lane.stranger)  # The auditor checks that it could not be helped, and is shown.
        return lane.kind == "stand-in" or not lane.shows("Available", 1)

    without = {"owner": ("placing", "gathering"), "reservation": ("stand-in",)}.get(victim, ())
    launch()
    lanes.lay(kinds=[kind for kind in KINDS if kind not in without])
    lanes.at_each_step(proxy.after, delete)
    lanes.begin()
    lanes.reach()
    lanes.wait(ended, "come to an end")
    kube.audit.settle()


@pytest.mark.slow
def test_without_bridges_the_lanes_and_the_auditor_both_see_the_theft(kube, proxy, launch, lanes):
    launch(argv=mutants.command("no_bridge"))
    lanes.lay([1], ["once"])
    lanes.hold()

    lanes.wait(lambda lane, _: lane.bound(lane.stranger), "lose their room")
    assert [each.partition(":")[0] for each in kube.audit.violations()] == ["stolen"]
    kube.audit.allow("stolen")
