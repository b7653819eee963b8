"""Many handovers side by side, each on a full node of its own with a stranger waiting.

A case is one kind of handover and the number of one of its writes. So one fault, or one kill, can meet
every kind at every step.
"""

import math
import threading
from collections import Counter

from tests import builders
from tests.harness.expect import at_once
from tests.harness.proxy import HOLD
from tests.harness.waiting import until

# The reservation's CPUs and other fields, and the owner's CPUs. Each node has 8, and one for a bystander.
KINDS = {
    "placing": (8, {}, None),
    "once": (8, {}, 8),
    "remainder": (8, {"allocateOnce": False}, 4),
    "top-up": (7, {"allocatePolicy": "Aligned"}, 8),
    "leaving": (8, {"allocateOnce": False}, 4),
    "stand-in": (None, {}, 8),
    "gathering": (8, {"preAllocation": True}, None),
}
HELD_BEFOREHAND = ("once", "remainder", "top-up", "leaving")
# In these the room is free at first, so the stranger comes once kube-scheduler has granted it.
FREE_AT_FIRST = ("placing", "stand-in")
STRANGER_PRIORITY, OWNER_PRIORITY = 1000, 2000
SECONDS = 45


class Case:
    def __init__(self, expect, kind, step, name):
        self.kind, self.step, self.name = kind, step, name
        self.owner, self.stranger, self.blocker = (
            f"{name}-{pod}" for pod in ("owner", "stranger", "blocker")
        )
        self.rule = None
        self._kube, self._peek = expect.kube, expect.kube.audit.peek
        self._pinned = {"nodeSelector": {"case": name}}
        self._important = {"priorityClassName": f"p{OWNER_PRIORITY}-polite", **self._pinned}
        self._cpus, self._fields, self._owner_cpus = KINDS[kind]
        self._leaver = {"leaving": self.owner, "gathering": self.blocker}.get(kind)
        self._summoned = threading.Lock()

    def __repr__(self):
        return self.name

    def writes(self, call):
        return call.sort == "write" and call.name.startswith(self.name)

    def build(self):
        slots = 8 if self.kind == "remainder" else 110  # With so few, the remainder's slot takes a top-up.
        self._kube.add_node(self.name, {"case": self.name}, resources={"cpu": 9, "pods": slots})
        self._kube.create(builders.pod(f"{self.name}-bystander", nodeName=self.name))
        if self.kind == "gathering":
            self._kube.create(builders.pod(self.blocker, {"cpu": 8}, nodeName=self.name, **self._important))
        elif self.kind in HELD_BEFOREHAND:
            self._reserve()

    def prepare(self):
        if self.kind == "leaving":
            self._arrive()
        if self.kind not in FREE_AT_FIRST:
            self.summon_stranger()

    def begin(self):
        if self.kind == "leaving":
            self._kube.delete("Pod", self.owner)
        else:
            (self._arrive if self._owner_cpus else self._reserve)()

    def nudge(self, own):
        """Play the cluster's part, given dibs's bound pods on the node."""
        if own:
            self.summon_stranger()
        if self._leaver and any(pod.role == "bridge" for pod in own):
            self._kube.delete("Pod", self._leaver, grace=0)
            self._leaver = None

    def summon_stranger(self, *_):
        if self._summoned.acquire(blocking=False):
            eager = {"priorityClassName": f"p{STRANGER_PRIORITY}", **self._pinned}
            self._kube.create(builders.pod(self.stranger, {"cpu": 4}, **eager))

    def bound(self, name):
        return bool((pod := self._peek("Pod", name)) and pod.node)

    def shows(self, phase, owners=0):
        held = self._peek("Reservation", self.name)
        return bool(held) and (held.phase, held.reason, len(held.owners)) == (phase, phase, owners)

    def done(self, own):
        roles = [pod.role for pod in own]
        if self.kind == "stand-in":
            return self.bound(self.owner) and not roles
        if self.kind in ("once", "top-up"):
            return self.shows("Succeeded", 1) and not roles
        return self.shows("Available", self.kind == "remainder") and roles == ["hold"]

    def _reserve(self):
        # A gatherer adopts running owners, and none of these pods is one.
        fields = {"app": self.name, "template": self._important, **self._fields}
        self._kube.create(builders.reservation(self.name, {"cpu": self._cpus}, **fields))

    def _arrive(self):
        # Once deleted, it stays until `nudge` has seen its bridge, however slow the machine is.
        slow = {"annotations": {"sandbox.dibs.dev/stop-seconds": "600"}, "terminationGracePeriodSeconds": 600}
        requests = {"cpu": self._owner_cpus}
        self._kube.create(builders.owner(self.owner, requests, app=self.name, **slow, **self._important))


class HandoverMatrix(list):
    """Use `lay`, then `at_each_step` or `hold`, then `begin`, and at last `finish`."""

    steps = None  # how many writes each kind takes

    def __init__(self, expect, proxy):
        self._scene, self._proxy, self._audit = expect, proxy, expect.kube.audit
        self._count = 0

    def lay(self, steps=None, kinds=KINDS):
        """A case for each of these steps of each kind, or for every step, ready to begin."""
        if not (steps or HandoverMatrix.steps):
            HandoverMatrix.steps = self._rehearse()
        self._scene.priority(STRANGER_PRIORITY)
        self._scene.priority(OWNER_PRIORITY, preempts=False)
        self._count += 1
        self[:] = [
            Case(self._scene, kind, step, f"{kind}-{self._count}-{step:02}")
            for kind in kinds
            for step in steps or range(1, HandoverMatrix.steps[kind] + 1)
        ]
        at_once(Case.build, self)
        self._prepared(lambda case: case.shows("Available"))
        at_once(Case.prepare, self)
        self._prepared(lambda case: case.shows("Available", case.kind == "leaving"))
        for case in self:
            if case.kind in FREE_AT_FIRST:
                self._proxy.before(
                    lambda c, case=case: c.role == "bridge" and case.writes(c), case.summon_stranger
                )

    def _prepared(self, check):
        def behind():
            own = self.own()
            held = [case for case in self if case.kind in HELD_BEFOREHAND]
            return [case for case in held if not (check(case) and [p.role for p in own[case]] == ["hold"])]

        until(lambda: not behind(), lambda: f"{behind()} are prepared", SECONDS)

    def _rehearse(self):
        """Count the writes, so that one that is added to the operator gets a case too."""
        self.lay([1])
        start = len(self._proxy.calls)
        self.begin()
        self.finish()
        return Counter(case.kind for case in self for call in self._proxy.calls[start:] if case.writes(call))

    def at_each_step(self, when, action, times=1):
        """`when` is the proxy's `before` or `after`. A function gets the case."""
        for case in self:
            act = (lambda _, case=case: action(case)) if callable(action) else action
            case.rule = when(case.writes, act, case.step, times)

    def hold(self):
        """Run each case until its write is applied, and hold back the reply and any later write."""
        self.at_each_step(self._proxy.after, HOLD)
        for case in self:
            self._proxy.before(case.writes, HOLD, case.step + 1, math.inf)
        self.begin()
        self.reach()

    def begin(self):
        at_once(Case.begin, self)

    def own(self):
        """Each case's bound holds and bridges."""
        by_node = {case.name: [] for case in self}
        for pod in self._audit.peek_pods():
            if pod.role and pod.node in by_node:
                by_node[pod.node].append(pod)
        return {case: by_node[case.name] for case in self}

    def wait(self, check, what):
        __tracebackhide__ = True

        def behind():
            own = self.own()
            for case in self:
                case.nudge(own[case])
            return [case for case in self if not check(case, own[case])]

        def story():
            lines = (f"{call} {call.status}" for call in self._proxy.calls if late[0].writes(call))
            return "\n".join([f"{late} {what}. The writes for the first:", *lines])

        late = []
        until(lambda: late.clear() or late.extend(behind()) or not late, story, SECONDS)

    def reach(self):
        """Wait until each case has met its fault. A run can take a write fewer than the rehearsal did."""
        self.wait(lambda case, own: case.rule.hits or case.done(own), "reach their step")
        self._audit.catch_up()
        self.wait(lambda *_: True, "are nudged")
        assert sum(not case.rule.hits for case in self) <= len(KINDS), "too many cases met no fault"

    def finish(self):
        """Every handover ends as it should, and nobody else has gained or lost anything."""
        __tracebackhide__ = True
        self.wait(lambda case, own: case.done(own) or case.bound(case.stranger), "are done")
        self._audit.settle()
        robbed = [case for case in self if case.bound(case.stranger)]
        writes = (f"{call} {call.status}" for call in self._proxy.calls if robbed[0].writes(call))
        assert not robbed, "\n".join([f"strangers got into {robbed}. The writes for the first:", *writes])
        assert not [pod.name for pod in self._audit.pods() if pod.evicted and pod.role != "bridge"]
