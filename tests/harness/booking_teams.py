"""Teams that book as users who have only a Role in their own namespace."""

import json
import math
import time

from dibs.model.custom_resource import instant
from tests.builders import booking, pod, queue, task
from tests.harness.expect import Expect, S, condition
from tests.harness.waiting import until

GPU = "nvidia.com/gpu"


def soon(seconds):
    return math.ceil(time.time()) + seconds


class BookingTeams:
    """Each team's namespace, queue and user have the team's name."""

    def __init__(self, expect):
        self.expect, self.kube = expect, expect.kube
        self.kube.audit.strict()

    def set_up(self, nodes, *names, limit=None):
        for number in range(1, nodes + 1):
            self.kube.add_node(f"n{number}", resources={GPU: 8})
        for name in names:
            self.expect.namespace(name)
            self.kube.create(queue(name, limit and {GPU: limit}, namespaces=[name]))
            binding = {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": {"name": "edit", "namespace": name},
                "roleRef": {"kind": "ClusterRole", "name": "edit"},
                "subjects": [{"kind": "User", "name": name}],
            }
            self.kube.create(binding)
        until(lambda: not self.run(names[-1], "get", "bookings").returncode, "the roles are in force")

    def edit_queue(self, name, **spec):
        """Wait until dibs has seen the edit, or it could answer the next request by the old spec."""
        edited = self.kube.patch("ReservationQueue", name, {"spec": spec})["metadata"]["generation"]
        Expect(self.kube, "ReservationQueue").shows(name, observedGeneration=edited)

    def run(self, team, *words, manifest=None):
        return self.kube.kubectl(f"--as={team}", "-n", team, *words, stdin=json.dumps(manifest), check=False)

    def apply(self, team, manifest):
        """Return the object as it was admitted."""
        done = self.run(team, "apply", "-f-", "-ojson", manifest=manifest)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def manifest(self, team, name, gpus, start, seconds, lead=0, each=8, at_end=None, **spec):
        schedule = {
            "startsAt": instant(start),
            "duration": f"{seconds}s",
            "leadTime": f"{lead}s",
            "atEnd": at_end,
        }
        members = task("work", gpus // each, {GPU: each})
        return booking(name, members, namespace=team, schedule=schedule, **spec)

    def book(self, team, name, *args, **fields):
        """Return the condition Confirmed."""
        done = self.run(team, "apply", "-f-", manifest=self.manifest(team, name, *args, **fields))
        assert done.returncode == 0, done.stderr
        return self.answer(team, name)

    def status(self, team, name):
        return self.kube.get("Booking", name, team).get("status", {})

    def answer(self, team, name, reason=None, kind="Confirmed", seconds=15):
        __tracebackhide__ = True

        def said():
            stored = self.kube.get("Booking", name, team)
            found = condition(stored, kind)
            current = found.get("observedGeneration") == stored["metadata"]["generation"]
            return current and reason in (None, found["reason"]) and found

        return until(said, lambda: f"{name} has {kind} with {reason}: {self.status(team, name)}", seconds)

    def submit(self, team, name, gpus=8, **spec):
        """A pod that waits for its team's booking."""
        notes = {f"{S}reservation-affinity": "{}"}
        self.kube.create(pod(name, {GPU: gpus}, namespace=team, annotations=notes, **spec))
