"""The operator is killed after each write between nomination, eviction and binding."""

import math

import pytest

from tests.builders import owner, pod, reservation
from tests.harness.expect import S, at_once
from tests.harness.proxy import DROP, HOLD
from tests.harness.waiting import until

pytestmark = pytest.mark.values("preemption.enabled=true")

REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}
SHIELDED = {S + "disable-preemptible": "true"}


class Inside:
    """An owner of 2 CPUs comes to a full reservation of three owners."""

    writes = 21

    def __init__(self, expect, name):
        self.expect, self.kube, self.name = expect, expect.kube, name
        self.pinned = {"nodeSelector": {"case": name}}

    def fill(self):
        self.expect.reserve(self.name, {"cpu": 3}, app=self.name, allocateOnce=False, template=self.pinned)
        for i in range(3):
            self.expect.join(owner(f"{self.name}-{i}", app=self.name, priorityClassName=f"p{i}"))
        self.expect.shows(self.name, allocated={"cpu": "3"})

    def begin(self):
        fields = {"app": self.name, "annotations": REQUIRES_RESERVATION, "priorityClassName": "p100"}
        self.kube.create(owner(f"{self.name}-nominee", {"cpu": 2}, **fields))

    def finish(self):
        assert self.expect.joined(f"{self.name}-nominee") == self.name


class Outside(Inside):
    """A reservation of 2 CPUs comes to a full node on which dibs has to pick the victims."""

    writes = 7

    def fill(self):
        for i in range(3):
            fields = {"labels": SHIELDED if i == 2 else None, "priorityClassName": f"p{i}"}
            self.expect.start(pod(f"{self.name}-{i}", nodeName=self.name, **fields))

    def begin(self):
        self.kube.create(
            reservation(self.name, {"cpu": 2}, app=self.name, template={"priority": 100, **self.pinned})
        )

    def finish(self):
        self.expect.reaches(self.name, "Available")


@pytest.mark.slow
def test_there_is_no_extra_victim_and_no_lost_nominee(kube, expect, proxy, launch):
    launch()
    for value in (0, 1, 2, 100):
        expect.priority(value)
    polite = expect.priority(50, preempts=False)
    cases = {
        kind(expect, f"{kind.__name__.lower()}-{step:02}"): step
        for kind in (Inside, Outside)
        for step in range(1, kind.writes + 1)
    }
    at_once(lambda case: kube.add_node(case.name, {"case": case.name}, resources={"cpu": 3}), cases)
    at_once(lambda case: case.fill(), cases)
    expect.holds()
    at_once(
        lambda case: expect.stranger(f"stranger-{case.name}", priorityClassName=polite, **case.pinned), cases
    )

    rules = []
    for case, step in cases.items():

        def its(call, name=case.name):
            return call.sort == "write" and call.name.startswith(name)

        rules.append(proxy.after(its, HOLD, step))
        proxy.before(its, HOLD, step + 1, math.inf)
    at_once(lambda case: case.begin(), cases)

    def stopped(case, rule):
        """The number of status writes varies, so a late step may never come."""
        return rule.hits or getattr(kube.audit.peek("Pod", f"{case.name}-nominee"), "node", None)

    until(lambda: all(map(stopped, cases, rules)), "each case has come to its step", 30)
    assert {"eviction", "status"} <= {rule.hits[0].subresource for rule in rules if rule.hits}
    assert any(call.writes("binding") and call.name.endswith("nominee") for call in proxy.calls)
    kube.operator.kill()
    proxy.release(DROP)
    launch()

    at_once(lambda case: case.finish(), cases)
    kube.audit.settle()
    victims = {f"{case.name}-{i}" for case in cases for i in (0, 1)}
    assert {pod.name for pod in kube.audit.pods() if pod.evicted and not pod.role} == victims
    assert victims <= {
        event["involvedObject"]["name"] for event in kube.list("Event") if event["reason"] == "Preempted"
    }
    assert not [name for name in kube.audit.bound() if name.startswith("stranger")]
