"""An independent witness: it reads the API's watch streams, and knows nothing of the operator's code.

It fails a test that breaks a rule, unless the test opts out, as with `kube.audit.allow("rejected")`. The
rules from `stolen` on apply after `kube.audit.strict()`. `kube.audit.settle()` waits until status is true and
no hold, bridge or claim is left over. It also waits until the pods that dibs-owner protects are within their
reservations, and no other pod of that class keeps out one of a higher priority. These break the rules:

- `rejected`: a pod that its node rejects.
- `given-twice`: an `allocateOnce` reservation that goes to two owners.
- `terminal-changed`: a change of a terminal phase.
- `stolen`: a stranger in reserved room, or with a reserved device.
- `unreported`: a loss that status does not come to show.
- `false-ready`: a reservation that stays Ready on a node that would turn its template away: by readiness, a
  cordon, taints, `nodeSelector` or allocatable.
- `over-limit`: a queue whose reservations come to hold or use more than its limit.
- `needless-eviction`: an eviction that a bridge caused, or one by or for dibs that makes room which nobody
  lacks or gets, or one for a window without notice. Host ports and pressure are not judged.
- `allocated-twice`: a device that two claims have at once.
- `no-devices`: an owner that is bound before its claims are allocated and reserved for it.
"""

import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import urllib3

from dibs.sandbox.errors import ApiError
from tests.harness import facts
from tests.harness.facts import TERMINAL, condition
from tests.harness.ledger import Ledger
from tests.harness.waiting import until

PODS = "/api/v1/pods"
RESERVATIONS = "/apis/scheduling.koordinator.sh/v1alpha1/reservations"
NODES = "/api/v1/nodes"
SETS = "/apis/dibs.dev/v1alpha1/reservationsets"
QUEUES = "/apis/dibs.dev/v1alpha1/reservationqueues"
CLAIMS = "/apis/resource.k8s.io/v1/resourceclaims"
MARKERS = "/api/v1/namespaces/kube-public/pods"
FACTS = {
    PODS: facts.Pod,
    RESERVATIONS: facts.Reservation,
    NODES: facts.Node,
    SETS: facts.Set,
    QUEUES: facts.Queue,
    CLAIMS: facts.Claim,
}
RULES = (
    "rejected",
    "given-twice",
    "terminal-changed",
    "stolen",
    "unreported",
    "false-ready",
    "over-limit",
    "needless-eviction",
    "allocated-twice",
    "no-devices",
)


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
        served = [path for path in FACTS if path != CLAIMS or api.find(path)]
        self._live = {path: {} for path in served}  # uid to (version, fact)
        self._named = {}
        self._forget()
        for path in served:
            threading.Thread(target=self._follow, args=(path,), daemon=True).start()

    def peek(self, kind, name):
        """The latest facts of an object, by its class in `facts`. It costs no call, and may lag."""
        return self._named.get((kind, name))

    def peek_pods(self):
        with self._lock:
            return [pod for _, pod in self._live[PODS].values()]

    def peek_reservations(self):
        with self._lock:
            return [each for _, each in self._live[RESERVATIONS].values()]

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

    def pod_events(self):
        """Each (time, facts, gone) of a bound pod, by this watch's own clock."""
        self.catch_up()
        with self._lock:
            return list(self._pod_events)

    def first_seen(self, test):
        """By the name of a bound pod: when this watch first saw facts of it that pass the test."""
        return {fact.name: at for at, fact, _ in reversed(self.pod_events()) if test(fact)}

    def allow(self, *rules):
        """Opt this test out of some of `RULES`."""
        assert set(rules) <= set(RULES), f"the rules are {RULES}"
        self._allowed.update(rules)

    def strict(self):
        """Opt this test in to the rules about room: `stolen` and those after it in `RULES`."""
        self._strict = True

    def sabotage(self, uid):
        """Say that the test itself deletes or evicts this pod. The stream does not tell who did."""
        self._sabotaged.add(uid)

    def untidy(self):
        """Once things are quiet: dibs's pods that are `left-over`, `untrue` statuses, and what `outranks`."""
        return self._replay().untidy()

    def settle(self, seconds=30):
        __tracebackhide__ = True
        until(lambda: not self.untidy(), lambda: "\n".join(["all is tidy:", *self.untidy()]), seconds)

    def violations(self, quiet=True):
        """Unless things are `quiet`, leave out what a write that is on its way may yet put right."""
        found = [("rejected", f"{name}: {reason}") for name, reason in self.rejected().items()]
        with self._lock:
            for uid, name in self._single_use.items():
                if len(self._owners[uid]) > 1:
                    found.append(("given-twice", f"{name} went to {list(self._owners[uid].values())}"))
            found += [("terminal-changed", change) for change in self._terminal_changes]
        if self._strict:
            ledger = self._replay()
            found += ledger.found + (ledger.outstanding() if quiet else [])
        return [f"{rule}: {detail}" for rule, detail in found if rule not in self._allowed]

    def catch_up(self):
        """Wait until everything written so far has been seen, and return the version of that moment."""
        # A watch is ordered, so a pod that no scheduler wants marks the present in the stream of pods.
        spec = {"schedulerName": "nobody", "containers": [{"name": "marker", "image": "none"}]}
        marker = self._api.call("POST", MARKERS, {"metadata": {"generateName": "audit-"}, "spec": spec})
        until(lambda: marker["metadata"]["uid"] in self._markers, "the auditor has seen every pod", 60)
        self._api.call("DELETE", f"{MARKERS}/{marker['metadata']['name']}")
        # The operator would act on a marker reservation, so compare with a list instead.
        for path in self._live.keys() - {PODS}:
            until(partial(self._has_seen, path), f"the auditor has seen {path}", 60)
        return _version(marker)

    def reset(self):
        self.catch_up()
        with self._lock:
            self._forget()

    def close(self):
        self._closed.set()

    def _forget(self):
        self._pods = {}
        self._pod_events = []
        self._owners = defaultdict(dict)
        self._histories = defaultdict(list)
        self._uids = {}
        self._single_use = {}
        self._terminal_changes = []
        self._allowed = set()
        self._strict = False
        self._sabotaged = set()
        self._log = [(*each, False) for live in self._live.values() for each in live.values()]
        self._ledger = Ledger(self._sabotaged)

    def _replay(self):
        """The streams run apart, so only what all of them have passed can be put in order."""
        now = self.catch_up()
        with self._lock:
            due = sorted((each for each in self._log if each[0] <= now), key=lambda each: each[0])
            self._log = [each for each in self._log if each[0] > now]
        for each in due:
            self._ledger.take(*each)
        return self._ledger

    def _has_seen(self, path):
        listing = self._api.call("GET", path)
        listed = {item["metadata"]["uid"]: _version(item) for item in listing.get("items", [])}
        with self._lock:
            seen = {uid: version for uid, (version, _) in self._live[path].items()}
        return all(seen.get(uid, 0) >= version for uid, version in listed.items()) and all(
            uid in listed or version > _version(listing) for uid, version in seen.items()
        )

    def _follow(self, path):
        """A restart of the API server leaves a gap, of which only the outcome is seen."""
        version, in_step = 0, False
        while not self._closed.is_set():
            with suppress(ApiError, urllib3.exceptions.HTTPError, json.JSONDecodeError):
                if not in_step:
                    version, in_step = self._list(path, version), True
                for event in self._api.watch(path, version):
                    if not (in_step := event["type"] != "ERROR"):
                        break
                    version = _version(event["object"])
                    if event["type"] != "BOOKMARK":
                        with self._lock:
                            self._note(path, event["object"], gone=event["type"] == "DELETED")
            self._closed.wait(0.1)

    def _list(self, path, since):
        listing = {"items": [], **self._api.call("GET", path)}
        with self._lock:
            for uid in self._live[path].keys() - {item["metadata"]["uid"] for item in listing["items"]}:
                self._record(path, since + 0.5, self._live[path][uid][1], gone=True)
            for item in listing["items"]:
                self._note(path, item, gone=False)
        return _version(listing)

    def _note(self, path, obj, gone):
        if path == PODS:
            self._note_pod(obj)
        elif path != NODES:
            obj = facts.without_nulls(obj)
        if path == RESERVATIONS:
            self._note_reservation(obj)
        try:
            fact = FACTS[path].read(obj)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            # Tests apply nonsense on purpose, which reserves nothing.
            fact = FACTS[path].read({**obj, "spec": {"template": {"spec": {}}}})
        self._record(path, _version(obj), fact, gone)

    def _record(self, path, version, fact, gone):
        self._log.append((version, fact, gone))
        if path == PODS and fact.node:
            self._pod_events.append((time.time(), fact, gone))
        key = type(fact).__name__, fact.name
        self._live[path][fact.uid], self._named[key] = (version, fact), fact
        if gone:
            del self._live[path][fact.uid], self._named[key]

    def _note_pod(self, pod):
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
        if (disruption := condition(pod, "DisruptionTarget")).get("status") == "True":
            record.evicted = disruption["reason"]
        annotations = metadata.get("annotations", {})
        allocated = annotations.get("scheduling.koordinator.sh/reservation-allocated")
        if (
            allocated
            and annotations.get("dibs.dev/owner-uid") == uid
            and "borrowed" not in json.loads(allocated)
        ):
            self._owners[json.loads(allocated)["uid"]][uid] = name

    def _note_reservation(self, reservation):
        uid, name = reservation["metadata"]["uid"], reservation["metadata"]["name"]
        self._uids[name] = uid
        if reservation["spec"].get("allocateOnce", True):
            self._single_use[uid] = name
        else:
            self._single_use.pop(uid, None)
        phase, ready = reservation.get("status", {}).get("phase"), condition(reservation, "Ready")
        state, history = (phase, ready.get("status"), ready.get("reason")), self._histories[uid]
        if history and history[-1][0] in TERMINAL and history[-1][0] != phase:
            self._terminal_changes.append(f"{name} went from {history[-1][0]} to {phase}")
        if (phase or history) and history[-1:] != [state]:
            history.append(state)


def _version(obj):
    return int(obj["metadata"]["resourceVersion"])
