"""Two replicas and one Lease."""

import pytest

from tests.builders import owner
from tests.harness.waiting import until


def leads(operator):
    return operator.metrics()["dibs_leader"] == 1


@pytest.fixture
def standby(kube):
    until(lambda: leads(kube.operator), "the first replica leads")
    replica = kube.sandbox.operators[1] if kube.sandbox.operators[1:] else kube.sandbox.new_operator()
    replica.start()
    return replica


def test_on_sigterm_the_lease_is_released_and_the_standby_takes_over(kube, expect, standby):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4})
    assert not leads(standby)
    assert not [name for name in standby.metrics() if name.startswith("dibs_reservations")]

    kube.operator.stop()
    # Far less than the 15 s that an abandoned Lease lasts.
    until(lambda: leads(standby), "the standby leads", 8)
    assert expect.join(owner("o")) == "r"


@pytest.mark.slow
def test_after_sigkill_the_standby_serves_the_webhook_and_leads_once_the_lease_runs_out(
    kube, expect, standby
):
    kube.add_node("n1", resources={"cpu": 8})
    expect.reserve("r")
    kube.operator.kill()

    created = kube.create(owner("o", schedulerName="default-scheduler"))
    assert (created["spec"]["schedulerName"], leads(standby)) == ("dibs", False)
    kube.patch("Lease", "dibs", {"spec": {"leaseDurationSeconds": 2}}, "dibs-system")  # It has 15 s to go.
    expect.runs("o", seconds=40)
    assert expect.joined("o") == "r"


def test_a_leader_whose_lease_is_taken_stands_by(kube, expect):
    until(lambda: leads(kube.operator), "it leads")
    kube.patch("Lease", "dibs", {"spec": {"holderIdentity": "another"}}, "dibs-system")
    until(lambda: not leads(kube.operator), "it stands by")
    assert kube.operator.answers("/readyz")

    kube.patch("Lease", "dibs", {"spec": {"holderIdentity": ""}}, "dibs-system")
    kube.add_node("n1")
    expect.reserve("r")
