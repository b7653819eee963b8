"""The cleanup Job, with its own rights, beside Kueue."""

import pytest

from dibs.sandbox.sandbox import Sandbox
from tests.builders import queue
from tests.e2e.test_release import run_the_hook
from tests.harness.facts import condition
from tests.harness.kube import Kube
from tests.harness.kueue import manifests, stand_in
from tests.harness.kueue.manifests import GPU
from tests.harness.kueue.steps import Kueue
from tests.harness.shared import KUBERNETES
from tests.harness.waiting import until

pytestmark = pytest.mark.slow


def test_an_uninstall_frees_a_workloads_room_and_says_that_the_check_is_not_served(no_cluster, tmp_path):
    with (
        Sandbox(tmp_path / "box", kubernetes=KUBERNETES) as sandbox,
        stand_in.installed(kube := Kube(sandbox)),
    ):
        kube.operator.kill()
        kube.operator.start()
        kube.add_node("n1", resources={"cpu": 8, GPU: 8})
        kube.create(queue("team", namespaces=["default"]))
        kueue = Kueue(kube)
        kueue.set_up(manifests.cluster_queue("gpus", {"plain": 8}), [manifests.flavor("plain")], "default")
        kube.create(manifests.job("train", {GPU: 4}, 2))
        running = kueue.runs("default", "train", 2)
        assert kueue.room_of("default", "train")

        kube.operator.stop()
        assert "AdmissionCheck dibs is no longer active" in run_the_hook(kube, tmp_path)
        assert condition(kube.get("AdmissionCheck", "dibs"), "Active")["reason"] == "Uninstalled"
        until(
            lambda: not kube.list("ReservationSet") + kube.list("Reservation"), "its set and members are gone"
        )
        assert kueue.runs("default", "train", 2) == running
