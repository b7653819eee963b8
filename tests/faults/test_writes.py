"""Something goes wrong at each write of each kind of handover."""

import pytest

from tests.harness import history, mutants
from tests.harness.handover_matrix import KINDS
from tests.harness.proxy import DROP


def test_a_kill_after_any_write_is_repaired(kube, proxy, launch, matrix):
    launch()
    matrix.lay()
    matrix.hold()
    kube.operator.kill()
    proxy.release(DROP)

    launch()
    matrix.finish()


def test_the_bridges_that_the_last_release_left_standing_are_finished(kube, proxy, launch, matrix, tmp_path):
    launch(env={"PYTHONPATH": str(history.export(history.RELEASE_WITH_BOOKINGS, tmp_path) / "operator")})
    matrix.lay(range(1, 7), ["placing", "remainder", "top-up", "leaving"])
    matrix.hold()
    kube.operator.kill()
    proxy.release(DROP)
    bridged = {case.kind for case, own in matrix.own().items() if any(pod.role == "bridge" for pod in own)}
    assert len(bridged) == 4

    launch()
    matrix.finish()


@pytest.mark.slow
def test_any_write_may_be_applied_and_its_reply_lost(proxy, launch, matrix):
    launch()
    matrix.lay()
    matrix.at_each_step(proxy.after, DROP)
    matrix.begin()
    matrix.reach()
    matrix.finish()


@pytest.mark.slow
def test_any_write_may_meet_a_conflict(proxy, launch, matrix):
    launch()
    matrix.lay()
    matrix.at_each_step(proxy.before, 409)
    matrix.begin()
    matrix.reach()
    matrix.finish()


@pytest.mark.slow
def test_any_write_may_be_throttled_and_fail_more_often_than_the_client_retries(proxy, launch, matrix):
    launch()
    matrix.lay()
    matrix.at_each_step(proxy.before, lambda case: (429, 500, 503)[(case.step + len(case.rule.hits)) % 3], 6)
    matrix.begin()
    matrix.reach()
    matrix.finish()


@pytest.mark.parametrize("victim", ["hold", "owner", "reservation", "node"])
@pytest.mark.slow
def test_after_any_write_someone_may_delete_the(victim, kube, proxy, launch, matrix):
    def delete(case):
        if victim == "hold":
            for pod in kube.list(
                "Pod", "dibs-holds", f"dibs.dev/role!=bridge,dibs.dev/holder-uid={holder(case)}"
            ):
                kube.audit.sabotage(pod["metadata"]["uid"])
                kube.delete("Pod", pod["metadata"]["name"], "dibs-holds", grace=0)
        elif victim == "owner":
            kube.delete("Pod", case.owner, grace=0)
        else:
            kube.delete(victim.title(), case.name)

    def holder(case):
        return (kube.get("Reservation", case.name) or kube.get("Pod", case.owner))["metadata"]["uid"]

    def ended(case, own):
        if case.done(own) or victim in ("reservation", "node"):
            return True
        if victim == "hold":
            return case.bound(case.stranger)  # The auditor checks that it could not be helped, and is shown.
        return case.kind == "stand-in" or not case.shows("Available", 1)

    without = {"owner": ("placing", "gathering"), "reservation": ("stand-in",)}.get(victim, ())
    launch()
    matrix.lay(kinds=[kind for kind in KINDS if kind not in without])
    matrix.at_each_step(proxy.after, delete)
    matrix.begin()
    matrix.reach()
    matrix.wait(ended, "come to an end")
    kube.audit.settle()


@pytest.mark.slow
def test_without_bridges_the_lanes_and_the_auditor_both_see_the_theft(kube, proxy, launch, matrix):
    launch(argv=mutants.command("no_bridge"))
    matrix.lay([1], ["once"])
    matrix.hold()

    matrix.wait(lambda case, _: case.bound(case.stranger), "lose their room")
    assert [each.partition(":")[0] for each in kube.audit.violations()] == ["stolen"]
    kube.audit.allow("stolen")
