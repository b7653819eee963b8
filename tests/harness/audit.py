"""An independent witness: it reads the API's watch streams, and knows nothing of the operator's code."""

import json
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import urllib3

from dibs.sandbox.errors import ApiError
from tests.harness.waiting import until

PODS = "/api/v1/pods"
RESERVATIONS = "/apis/scheduling.koordinator.sh/v1alpha1/reservations"
MARKERS = "/api/v1/namespaces/kube-public/pods"
TERMINAL = ("Succeeded", "Expired", "Failed")
RULES = ("rejected", "given-twice", "terminal-changed")


@dataclass
class PodRecord:
    """A pod that was bound at some time. It may be gone by now."""

    uid: str
    namespace: str
    name: str
    node: str
    labels: dict
    rejected: str | None = None
    evicted: str | None = None

    @property
    def role(self):
        return self.labels.get("dibs.dev/role")


class Auditor:
    """Every query catches up first, and covers what happened since the last `reset()`."""

    def __init__(self, api):
        self._api = api
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._markers = set()
        self._live_reservations = {}
        self._forget()
        for path, note in ((PODS, self._note_pod), (RESERVATIONS, self._note_reservation)):
            threading.Thread(target=self._follow, args=(path, note), daemon=True).start()

    def pods(self):
        """A record of every pod ever bound, dibs's own included, in the order of binding."""
        self.catch_up()
        with self._lock:
            return list(self._pods.values())

    def bound(self):
        """Pod name to node."""
        return {pod.name: pod.node for pod in self.pods()}

    def rejected(self):
        """Pod name to its node's reason, such as OutOfcpu."""
        return {pod.name: pod.rejected for pod in self.pods() if pod.rejected}

    def evicted(self):
        """Pod name to the reason, such as PreemptionByScheduler or EvictionByEvictionAPI."""
        return {pod.name: pod.evicted for pod in self.pods() if pod.evicted}

    def owners(self, reservation):
        """The names of the owners ever bound into a reservation, given by uid or by name."""
        self.catch_up()
        with self._lock:
            return list(self._owners[self._uids.get(reservation, reservation)].values())

    def history(self, reservation):
        """Each change of a reservation's (phase, Ready status, Ready reason), given by uid or by name."""
        self.catch_up()
        with self._lock:
            return list(self._histories[self._uids.get(reservation, reservation)])

    def phases(self, reservation):
        phases = [phase for phase, _, _ in self.history(reservation)]
        return [phase for before, phase in zip([None, *phases], phases, strict=False) if phase != before]

    def allow(self, *rules):
        """Opt this test out of some of `RULES`."""
        assert set(rules) <= set(RULES), f"the rules are {RULES}"
        self._allowed.update(rules)

    def violations(self):
        found = [("rejected", f"{name}: {reason}") for name, reason in self.rejected().items()]
        with self._lock:
            for uid, name in self._single_use.items():
                if len(self._owners[uid]) > 1:
                    found.append(("given-twice", f"{name} went to {list(self._owners[uid].values())}"))
            found += [("terminal-changed", change) for change in self._terminal_changes]
        return [f"{rule}: {detail}" for rule, detail in found if rule not in self._allowed]

    def catch_up(self):
        """Wait until everything written so far has been seen."""
        # A watch is ordered, so a pod that no scheduler wants marks the present in the stream of pods.
        spec = {"schedulerName": "nobody", "containers": [{"name": "marker", "image": "none"}]}
        marker = self._api.call("POST", MARKERS, {"metadata": {"generateName": "audit-"}, "spec": spec})
        until(lambda: marker["metadata"]["uid"] in self._markers, "the auditor has seen every pod", 60)
        self._api.call("DELETE", f"{MARKERS}/{marker['metadata']['name']}")
        # The operator would act on a marker reservation, so compare with a list instead.
        until(self._has_seen_reservations, "the auditor has seen every reservation", 60)

    def reset(self):
        self.catch_up()
        with self._lock:
            self._forget()

    def close(self):
        self._closed.set()

    def _forget(self):
        self._pods = {}
        self._owners = defaultdict(dict)
        self._histories = defaultdict(list)
        self._uids = {}
        self._single_use = {}
        self._terminal_changes = []
        self._allowed = set()

    def _has_seen_reservations(self):
        listing = self._api.call("GET", RESERVATIONS)
        listed = {item["metadata"]["uid"]: _version(item) for item in listing["items"]}
        with self._lock:
            seen = dict(self._live_reservations)
        return all(seen.get(uid, 0) >= version for uid, version in listed.items()) and all(
            uid in listed or version > _version(listing) for uid, version in seen.items()
        )

    def _follow(self, path, note):
        """A restart of the API server leaves a gap, of which only the outcome is seen."""
        while not self._closed.is_set():
            with suppress(ApiError, urllib3.exceptions.HTTPError, json.JSONDecodeError):
                listing = self._api.call("GET", path)
                with self._lock:
                    if path == RESERVATIONS:
                        self._live_reservations.clear()
                    for item in listing["items"]:
                        note(item, gone=False)
                for event in self._api.watch(path, _version(listing)):
                    if event["type"] in ("ADDED", "MODIFIED", "DELETED"):
                        with self._lock:
                            note(event["object"], gone=event["type"] == "DELETED")
            self._closed.wait(0.1)

    def _note_pod(self, pod, gone):
        metadata, status = pod["metadata"], pod["status"]
        uid, name = metadata["uid"], metadata["name"]
        if pod["spec"]["schedulerName"] == "nobody":
            self._markers.add(uid)
        if not (node := pod["spec"].get("nodeName")):
            return
        record = PodRecord(uid, metadata["namespace"], name, node, metadata.get("labels", {}))
        record = self._pods.setdefault(uid, record)
        if status["phase"] == "Failed" and status.get("message", "").startswith("Pod was rejected"):
            record.rejected = status["reason"]
        if (disruption := _condition(pod, "DisruptionTarget")).get("status") == "True":
            record.evicted = disruption["reason"]
        annotations = metadata.get("annotations", {})
        allocated = annotations.get("scheduling.koordinator.sh/reservation-allocated")
        if allocated and annotations.get("dibs.dev/owner-uid") == uid:
            self._owners[json.loads(allocated)["uid"]][uid] = name

    def _note_reservation(self, reservation, gone):
        uid, name = reservation["metadata"]["uid"], reservation["metadata"]["name"]
        self._uids[name] = uid
        self._live_reservations[uid] = _version(reservation)
        if gone:
            del self._live_reservations[uid]
        if reservation["spec"].get("allocateOnce", True):
            self._single_use[uid] = name
        else:
            self._single_use.pop(uid, None)
        phase, ready = reservation.get("status", {}).get("phase"), _condition(reservation, "Ready")
        state, history = (phase, ready.get("status"), ready.get("reason")), self._histories[uid]
        if history and history[-1][0] in TERMINAL and history[-1][0] != phase:
            self._terminal_changes.append(f"{name} went from {history[-1][0]} to {phase}")
        if (phase or history) and history[-1:] != [state]:
            history.append(state)


def _version(obj):
    return int(obj["metadata"]["resourceVersion"])


def _condition(obj, kind):
    return next((each for each in obj.get("status", {}).get("conditions", []) if each["type"] == kind), {})
