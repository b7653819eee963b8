"""Several handovers at one moment on one full node, for which strangers wait.

A scene plays on a real cluster and on one in memory alike. Its stages are generators: each value is a
condition, and the player waits for it before it goes on.
"""

from typing import NamedTuple

from tests import builders
from tests.harness.expect import S

CPUS = 2  # of a stranger, of a set's member and of most owners
STRANGERS = 2
UNSEEN_PODS = 16  # So many may come to a node in mid-handover, and none is rejected.
STRANGER_PRIORITY, OWNER_PRIORITY = 1000, 2000
STRANGER_CLASS, OWNER_CLASS = f"p{STRANGER_PRIORITY}", f"p{OWNER_PRIORITY}-polite"
# Once deleted, an owner stays until `nudge` has seen its bridge, however slow the machine is.
OWNER_NOTES = {S + "reservation-affinity": "{}", "sandbox.dibs.dev/stop-seconds": "600"}


class Kind(NamedTuple):
    reusable: tuple = ()  # the CPUs of each such reservation
    once: tuple = ()
    members: int = 0  # of one set, whose members are reusable
    asking: bool = False  # the members' asks are bound at the same moment
    leaving: int = 0  # owners that have joined beforehand, and leave together
    arriving: tuple = ()  # the CPUs of each owner that comes
    joining: int | None = None  # how many of these have room, if not all
    policy: str = "Restricted"
    spare_cpus: int = 0
    spare_slots: int | None = None  # with 0, strangers that ask for nothing wait too


KINDS = {
    "scale-up": Kind(reusable=(8,), arriving=(2, 2, 2)),
    "too-many": Kind(reusable=(5,), arriving=(2, 2, 2), joining=2, spare_cpus=1),
    "single-use": Kind(once=(2, 2, 2), arriving=(2, 2, 2, 2), joining=3),
    "members": Kind(members=3, arriving=(2, 2, 2)),
    "mixed": Kind(reusable=(4, 4), once=(2,), arriving=(2, 2, 2, 2)),
    "top-up": Kind(reusable=(2, 2), arriving=(3, 2), policy="Aligned", spare_cpus=1),
    "asks": Kind(members=3, asking=True),
    "scale-down": Kind(reusable=(8,), leaving=3),
    "members-left": Kind(members=3, leaving=3),
    "rollout": Kind(reusable=(8,), leaving=2, arriving=(2, 2, 2)),
    # A bridge keeps one pod slot, however many holds it covers.
    "single-use-no-slot": Kind(once=(2, 2, 2), arriving=(2, 2, 2), spare_slots=0),
    "asks-no-slot": Kind(members=3, asking=True, spare_slots=0),
    "members-left-no-slot": Kind(members=3, leaving=3, spare_slots=0),
    "scale-up-few-slots": Kind(reusable=(8,), arriving=(2, 2, 2), joining=2, spare_slots=2),
}


class Scene:
    """Each name that it makes starts with its own, which is also that of its node."""

    def __init__(self, kube, kind, name):
        self.name, self.kind, self._kube, self._audit = name, kind, kube, kube.audit
        self.leavers = [f"{name}-leaver-{number}" for number in range(kind.leaving)]
        self.owners = [f"{name}-owner-{number}" for number in range(len(kind.arriving))]
        self._pinned = {"nodeSelector": {"scene": name}}
        self._important = {"priorityClassName": OWNER_CLASS, **self._pinned}
        self._terms = {"app": name, "allocatePolicy": kind.policy}
        self._count = len(kind.reusable) + len(kind.once) + kind.members

    def __repr__(self):
        return self.name

    def prepare(self):
        """With dibs running."""
        kind, name, create = self.kind, self.name, self._kube.create
        reserved = sum(kind.reusable) + sum(kind.once) + CPUS * kind.members
        slots = 110 if kind.spare_slots is None else 1 + self._count + kind.spare_slots
        self._kube.add_node(
            name, {"scene": name}, resources={"cpu": 1 + reserved + kind.spare_cpus, "pods": slots}
        )
        create(builders.pod(f"{name}-bystander", nodeName=name, priorityClassName=OWNER_CLASS))
        if kind.asking:
            return
        for number, cpus in enumerate(kind.reusable + kind.once):
            fields = {
                "template": self._important,
                "allocateOnce": number >= len(kind.reusable),
                **self._terms,
            }
            create(builders.reservation(f"{name}-{number}", {"cpu": cpus}, **fields))
        if kind.members:
            self._create_set()
        yield lambda: len(self.reservations()) == self._count and self.is_at_rest()
        for leaver in self.leavers:
            create(self.owner(leaver, CPUS))
        yield lambda: len(self.bound(self.leavers)) == kind.leaving and self.is_at_rest()
        self._summon_strangers()

    def ask(self):
        """With kube-scheduler paused."""
        if self.kind.asking:
            self._create_set()
            yield lambda: len(self.pods("ask")) == self.kind.members

    def begin(self):
        """With dibs paused, so that it learns of all at once."""
        for leaver in self.leavers:
            self._kube.delete("Pod", leaver)
        for owner, cpus in zip(self.owners, self.kind.arriving, strict=True):
            self._kube.create(self.owner(owner, cpus))
        if self.kind.asking:
            yield lambda: all(ask.node for ask in self.pods("ask"))
            self._summon_strangers()

    def nudge(self):
        """Play the kubelet's part: the owners that leave stop together, once bridges cover them all."""
        covered, live = self.covered(), {each.uid for each in self._live()}
        leaving = [pod for pod in self.pods(None) if pod.leaving]
        if all(pod.uid in covered or pod.holder not in live for pod in leaving):
            for pod in leaving:
                self._kube.delete("Pod", pod.name, grace=0)

    def owner(self, name, cpus):
        fields = {"annotations": OWNER_NOTES, "terminationGracePeriodSeconds": 600, **self._important}
        return builders.owner(name, {"cpu": cpus}, app=self.name, **fields)

    def stranger(self, name, requests):
        fields = {"priorityClassName": STRANGER_CLASS if requests else None, **self._pinned}
        return builders.pod(f"{self.name}-stranger-{name}", requests, **fields)

    def pods(self, role):
        own = f"{self.name}-"
        return [pod for pod in self._audit.peek_pods() if pod.role == role and pod.name.startswith(own)]

    def reservations(self):
        found = (each for each in self._audit.peek_reservations() if each.name.startswith(f"{self.name}-"))
        return sorted(found, key=lambda each: each.name)

    def bound(self, names):
        return [name for name in names if (pod := self._audit.peek("Pod", name)) and pod.node]

    def covered(self):
        return {uid for bridge in self.pods("bridge") for uid in bridge.covers}

    def thieves(self):
        return [pod.name for pod in self.pods(None) if "-stranger-" in pod.name and pod.node and pod.requests]

    def is_at_rest(self):
        """Each reservation that has not ended is whole, and only holds are left of dibs's pods."""
        busy = any(self.pods(role) for role in ("ask", "top-up", "bridge"))
        leaving = any(pod.leaving for pod in self.pods(None))
        return not (busy or leaving) and all(each.ready for each in self._live())

    def is_done(self):
        joining = len(self.owners) if self.kind.joining is None else self.kind.joining
        changed = len(self.bound(self.owners)) == joining and not self.bound(self.leavers)
        return changed and self.is_at_rest()

    def has_served_all(self, but=()):
        """No owner waits for which a reservation has room."""
        waiting = [pod for pod in self.pods(None) if pod.name in self.owners and not pod.node]
        unused = [each.amount - each.allocated for each in self._live()]
        fitting = (pod for pod in waiting for room in unused if not pod.requests - room)
        return self.is_at_rest() and all(pod.name in but for pod in fitting)

    def _live(self):
        return [each for each in self.reservations() if each.phase not in ("Succeeded", "Expired")]

    def _create_set(self):
        work = builders.task("work", self.kind.members, {"cpu": CPUS}, template=self._important)
        self._kube.create(
            builders.reservation_set(f"{self.name}-set", work, allocateOnce=False, **self._terms)
        )

    def _summon_strangers(self):
        for number in range(STRANGERS):
            self._kube.create(self.stranger(number, {"cpu": CPUS}))
            if self.kind.spare_slots == 0:
                self._kube.create(self.stranger(f"tiny-{number}", {}))
