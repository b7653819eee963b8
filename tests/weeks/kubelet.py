"""The kubelets: they start bound pods, enforce deadlines, and stop pods within their grace periods."""

import asyncio

from tests.fake.api_server import grace_of, key_of, stamp
from tests.weeks.rules import is_placeholder

# As in the sandbox: how long a pod works, and how long it takes to stop when it is told to.
RUN_SECONDS, STOP_SECONDS = "sandbox.dibs.dev/run-seconds", "sandbox.dibs.dev/stop-seconds"
START_SECONDS = 0.5
# Every other pod with this annotation never gets further than its value: Pending, or Running but not Ready.
STUCK = "weeks.dibs.dev/stuck"


class Kubelet:
    def __init__(self, server):
        self._server, self._loop = server, asyncio.get_running_loop()
        server.watchers.append(self._changed)

    def _changed(self, plural, old, new):
        if plural != "pods" or not new:
            return
        if new["spec"].get("nodeName") and not ((old and old["spec"].get("nodeName")) or is_placeholder(new)):
            self._after(START_SECONDS, self._start, new)
        if new["metadata"].get("deletionGracePeriodSeconds"):
            self._after(_time_to_stop(new), self._remove, new)

    def _after(self, seconds, act, pod):
        def if_still_there():
            present = self._server.tables["pods"].get(key_of(pod))
            if present and present["metadata"]["uid"] == pod["metadata"]["uid"]:
                act(present)

        self._loop.call_at(self._loop.time() + seconds, if_still_there)

    def _start(self, pod):
        stuck = pod["metadata"]["name"][-1] in "02468" and pod["metadata"].get("annotations", {}).get(STUCK)
        conditions = [*pod["status"].get("conditions", ()), {"type": "Ready", "status": str(not stuck)}]
        status = {
            "phase": stuck or "Running",
            "startTime": stamp(self._loop.time()),
            "conditions": conditions,
        }
        self._server.patch("pods", pod, status=status)
        if work := pod["metadata"].get("annotations", {}).get(RUN_SECONDS):
            self._after(float(work), lambda pod: self._end(pod, "Succeeded"), pod)
        if deadline := pod["spec"].get("activeDeadlineSeconds"):
            self._after(deadline + _time_to_stop(pod), lambda pod: self._end(pod, "Failed"), pod)

    def _end(self, pod, phase):
        """A pod that has ended is collected at once."""
        self._remove(self._server.patch("pods", pod, status={"phase": phase}))

    def _remove(self, pod):
        self._server.delete("pods", pod, 0)


def _time_to_stop(pod):
    grace = pod["metadata"].get("deletionGracePeriodSeconds", grace_of(pod))
    return min(float(pod["metadata"].get("annotations", {}).get(STOP_SECONDS, 1)), grace)
