"""The lab of `dibs sandbox --ui`, and a `dibs ui` for each user who opens the page."""

import re
from contextlib import ExitStack, contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from dibs.sandbox.control_plane import CONTEXT
from dibs.sandbox.lab.cluster import GPU, H100, MODEL_LABEL, wait_until
from dibs.sandbox.lab.lab import Lab
from dibs.sandbox.processes import clean_environment
from tests.builders import booking, task
from tests.harness.forking import Fork
from tests.harness.kube import Kube
from tests.harness.shared import KUBERNETES
from tests.harness.waiting import until

ADMINISTRATOR = CONTEXT
MADE_BY_TESTS = ("Booking", "MaintenanceWindow", "Job")


class Site:
    """Starts on first use, and again after `stop()`. Users go by the names of their contexts."""

    def __init__(self, directory):
        self._directory = directory
        self._stack = ExitStack()
        self.kube = None

    def start(self):
        if self.kube is None:
            lab = Lab(self._directory, ZoneInfo("UTC"), kubernetes=KUBERNETES)
            self.kube, self._addresses = Kube(self._stack.enter_context(lab)), {}
            self._original = {each["metadata"]["uid"] for _, each in self._objects()}
            self._sets = len(self.kube.list("ReservationSet"))

    def stop(self):
        self.kube = None
        self._stack.close()

    def address(self, user):
        if user not in self._addresses:
            serving = self.serving(user, self.kube.sandbox.kubeconfig)
            self._addresses[user], _ = self._stack.enter_context(serving)
        return self._addresses[user]

    @contextmanager
    def serving(self, user, kubeconfig):
        """Yields the page's address, and the process."""
        sandbox = self.kube.sandbox
        log = sandbox.workspace.logs / f"ui-{user}-{kubeconfig.name}.log"
        log.write_text("")
        words = ["-m", "dibs", "ui", "--no-browser", "--context", user, "--kubeconfig", kubeconfig]
        process = Fork(words, clean_environment(), log, log, group=sandbox.group.id)
        try:
            printed = until(lambda: re.search(r"(http://\S+)\n", log.read_text()), log.read_text, 60)
            yield printed[1], process
        finally:
            process.kill()
            process.wait()

    def book(self, team, name, start, hours, gpus=8, **fields):
        """H100s, as with kubectl. Wait for the yes."""
        members = task("work", gpus // 8, {GPU: 8}, template={"nodeSelector": {MODEL_LABEL: H100}})
        schedule = {"startsAt": start.isoformat(), "duration": f"{hours}h", "atEnd": "Evict"}
        manifest = booking(name, members, namespace=team, schedule=schedule, allocateOnce=False, **fields)
        self.kube.create(manifest)
        wait_until(self.kube.sandbox, self.kube.path("Booking", name, team), "Confirmed")

    def booking(self, team, name):
        return self.kube.get("Booking", name, team)

    def window(self, team, name):
        """The start and the end that dibs has confirmed."""
        window = self.booking(team, name)["status"]["window"]
        return datetime.fromisoformat(window["start"]), datetime.fromisoformat(window["end"])

    def new_bookings(self):
        return [each for each in self.kube.list("Booking") if each["metadata"]["uid"] not in self._original]

    def clean(self):
        """Leave only the lab's own week."""

        def deleted():
            return [
                self.kube.delete(kind, each["metadata"]["name"], each["metadata"].get("namespace"))
                for kind, each in self._objects()
                if each["metadata"]["uid"] not in self._original
            ]

        until(lambda: not deleted(), "the test's objects are gone", 30)
        until(lambda: len(self.kube.list("ReservationSet")) == self._sets, "their sets are gone", 30)

    def _objects(self):
        return [(kind, each) for kind in MADE_BY_TESTS for each in self.kube.list(kind)]
