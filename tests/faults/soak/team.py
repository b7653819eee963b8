"""What the soak's stories are written in. All waiting is done on the auditor's facts, which costs no call."""

import itertools
import random
import threading
from collections import Counter

from dibs.sandbox.errors import ApiError
from dibs.sandbox.nodes import devices
from tests.builders import owner, pod, reservation
from tests.harness.expect import S
from tests.harness.waiting import until

SECONDS = 60
# Priority classes, by their values.
IMPORTANT, MIGHTY = 100, 10**8
OWNERS_LEAVE = ("reusable", "scaling", "members_on_one_node", "lent_out")


class Soak:
    def __init__(self, kube, seed):
        self.kube, self.seed = kube, seed
        self.over = threading.Event()
        self.counts = Counter()
        self._lock = threading.Lock()

    def count(self, *what):
        with self._lock:
            self.counts.update(what)


class Team:
    """Two nodes of 8 CPUs, and whoever comes and goes there. Each name that it makes starts with its own."""

    def __init__(self, soak, number):
        self.soak, self.kube, self.peek = soak, soak.kube, soak.kube.audit.peek
        self.random = random.Random(f"{soak.seed} {number}")
        self.home, self.spare = f"n{number}", f"n{number}-spare"
        self.at_home, self.at_spare = self.at(self.home), self.at(self.spare)
        self.at_either = {"nodeSelector": {"team": self.home}}
        self._own = f"{self.home}-", f"default-{self.home}-"  # The second is for what a Booking makes.
        self._names = (f"{self.home}-{i}" for i in itertools.count())
        self._story = self._name = self._stranger = None
        self._made = []

    def run(self, first, weights):
        """Tell the `first` stories, and then random ones. What the last one leaves is for the auditor."""
        for node, more in ((self.home, {}), (self.spare, {"dibs.dev/colocation": "true"})):
            self.kube.add_node(node, {"team": self.home, "node": node, **more}, resources={"cpu": 8})
        if self.kube.sandbox.kubernetes >= "1.34":
            self.kube.create(devices.resource_slice(self.home, 2))
        picks = iter(lambda: self.random.choices(list(weights), list(weights.values()))[0], None)
        for story in itertools.chain(first, picks):
            self._story, self._name = story.__name__, self.name()
            story(self, self._name)
            self.soak.count(f"stories: {self._story}")
            if self.soak.over.is_set():
                return
            self.dismiss_stranger()
            # Reservations go before pods, or dibs would cover each owner as it leaves.
            for kind, name in sorted(self._made, key=lambda made: made[0] == "Pod"):
                self.kube.delete(kind, name, grace=0)
            self._made.clear()

    def name(self):
        return next(self._names)

    def at(self, node):
        return {"nodeSelector": {"node": node}}

    def create(self, manifest):
        self._made.append((manifest["kind"], name := self.kube.create(manifest)["metadata"]["name"]))
        return name

    def create_protected(self, manifest):
        """Create the pod `manifest()`, until one has the class dibs-owner."""

        def protected():
            """The webhook fails open while a replica restarts, and the second one then refuses."""
            try:
                made = self.create(manifest())
            except ApiError as error:
                if error.status != 500:
                    raise
                return None
            if self.kube.get("Pod", made)["spec"].get("priorityClassName") == "dibs-owner":
                return made
            self.delete(made)
            self.gone(made)
            return None

        return self.wait(protected, "the webhook protects a pod")

    def delete(self, name, kind="Pod", grace=None):
        self._made.remove((kind, name))
        self.kube.delete(kind, name, grace=grace)

    def pods(self):
        return [each for each in self.kube.audit.peek_pods() if each.name.startswith(self._own)]

    def reservations(self, prefix):
        found = self.kube.audit.peek_reservations()
        return [each for each in found if each.name.removeprefix("default-").startswith(f"{prefix}-")]

    def vacate(self):
        """Wait until the last story has left nothing, for a story that depends on what is free."""
        self.wait(lambda: not (self.pods() or self.reservations(self.home)), "its nodes are empty")

    def start(self, *manifests):
        names = [*map(self.create, manifests)]
        for name in names:
            self.until(name, lambda found: found.running, "runs")
        return names

    def reserve(self, name, cpus, where=None, **fields):
        """Reserve room, and have a stranger wait for it."""
        self.create(reservation(name, {"cpu": cpus}, app=name, template=where or self.at_home, **fields))
        self.summon_stranger(self.ready(name).node)

    def ready(self, name):
        return self.until(name, lambda held: held.ready, "is Ready", "Reservation")

    def owner(self, app, cpus, insists=True, **fields):
        notes = {S + "reservation-affinity": "{}"} if insists else None
        fields = {"annotations": notes, "restartPolicy": "Never", **self.at_either, **fields}
        return owner(self.name(), {"cpu": cpus}, app=app, **fields)

    def arrive(self, app, cpus, **fields):
        return self.handed_over(self.create(self.owner(app, cpus, **fields)))

    def handed_over(self, name):
        self.until(name, lambda found: found.node, "is bound")
        self.soak.count("handovers", f"handovers: {self._story}")
        return name

    def summon_stranger(self, node=None, **fields):
        if not self._stranger:
            manifest = pod(f"{self.name()}-stranger", {"cpu": 4}, **self.at(node or self.home), **fields)
            self._stranger = self.create(manifest)
        return self._stranger

    def dismiss_stranger(self):
        if self._stranger:
            self.delete(self._stranger, grace=0)
        self._stranger = None

    def until(self, name, check, what, kind="Pod"):
        """Wait until the object exists and passes the check, and return its facts."""
        return self.wait(
            lambda: (found := self.peek(kind, name)) and check(found) and found, f"{name} {what}"
        )

    def gone(self, name):
        self.wait(lambda: not (found := self.peek("Pod", name)) or found.over, f"{name} has ended")

    def wait(self, check, what):
        __tracebackhide__ = True
        return until(lambda: self._relieve() or check(), lambda: self.report(what), SECONDS)

    def report(self, what):
        statuses = [
            (each["metadata"]["name"], each.get("status"))
            for kind in ("Booking", "ReservationSet", "Reservation", "Pod")
            for each in self.kube.list(kind)
            if each["metadata"]["name"].startswith(self._own) and not each["spec"].get("nodeName")
        ]
        nodes = [self.peek("Node", name) for name in (self.home, self.spare)]
        head = f"{what}, in the story {self._story} about {self._name}"
        return "\n".join(map(str, [head, *nodes, *self.pods(), *statuses]))

    def _relieve(self):
        """A stranger that has caused a shortfall leaves. The auditor says whether it could be helped."""
        stranger = self.peek("Pod", self._stranger)
        if not (stranger and stranger.node):
            return
        # HoldLost lasts only until kube-scheduler has refused the new ask, so a poll can miss it.
        lost = ("Shortfall", "HoldLost", *(["Unschedulable"] if self._story in OWNERS_LEAVE else []))
        if any(each.reason in lost for each in self.reservations(self.home)):
            self.soak.count("shortfalls")
            self.dismiss_stranger()
