"""An API server in memory, with namespaces, lists, watches, generations, finalizers and admission of pods.

It knows no kind of dibs's, and imports nothing from dibs. A stored object is never changed in place.
"""

import itertools
import re
from collections import defaultdict
from datetime import UTC, datetime

import jsonpatch
import orjson

PATH = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?")
POD_SECURITY = "pod-security.kubernetes.io/enforce"
SET_BY_SERVER = ("uid", "creationTimestamp", "generation", "resourceVersion", "deletionTimestamp")


class Refusal(Exception):
    def __init__(self, code, reason, message):
        super().__init__(message)
        self.code, self.reason = code, reason


def stamp(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def copied(value):
    return orjson.loads(orjson.dumps(value))


def merged(old, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


def plural_of(kind):
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def key_of(raw):
    return raw["metadata"].get("namespace", ""), raw["metadata"]["name"]


def grace_of(pod):
    return pod["spec"].get("terminationGracePeriodSeconds", 30)


def is_under(budget, pod):
    """Whether the budget has a say: it has none on a pod that has yet to start, or is on its way out."""
    metadata = pod["metadata"]
    return (
        metadata["namespace"] == budget["metadata"]["namespace"]
        and budget["spec"]["selector"]["matchLabels"].items() <= metadata.get("labels", {}).items()
        and pod.get("status", {}).get("phase", "Running") == "Running"
        and "deletionTimestamp" not in metadata
    )


def is_ready(pod):
    """A pod that a test has given no phase counts as running and ready."""
    status = pod.get("status", {})
    conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
    return "phase" not in status or conditions.get("Ready") == "True"


def charged_budget(budgets, pod):
    """The budget that the pod's eviction takes from, if any. Raises the Eviction API's refusal."""
    own = [budget for budget in budgets if is_under(budget, pod)]
    if len(own) > 1:
        raise Refusal(500, "", "This pod has more than one PodDisruptionBudget")
    for budget in own:
        status, policy = budget["status"], budget["spec"].get("unhealthyPodEvictionPolicy")
        is_met = 0 < status.get("desiredHealthy", 0) <= status.get("currentHealthy", 0)
        if is_ready(pod) or not (policy == "AlwaysAllow" or is_met):
            if not status["disruptionsAllowed"]:
                raise Refusal(429, "TooManyRequests", "it would violate the pod's disruption budget")
            return budget
    return None


def invalid_field(pod):
    """The field for which the API server would refuse this pod, of the few that it checks here."""
    spec = pod["spec"]
    if any(rule.get("operator", "Equal") not in ("Equal", "Exists") for rule in spec.get("tolerations", ())):
        return "spec.tolerations"
    labels = {"spec.nodeSelector": spec.get("nodeSelector"), "metadata.labels": pod["metadata"].get("labels")}
    wrong = (
        name
        for name, values in labels.items()
        if not all(map(LABEL_VALUE.fullmatch, (values or {}).values()))
    )
    return next(wrong, "")


class ApiServer:
    def __init__(self, clock):
        self.clock, self.version = clock, 0
        self.tables = defaultdict(dict)  # by plural, then by namespace and name
        self.watchers = []  # each is called with the plural, the old object and the new one
        self.policies = []  # each is called with the object as a patch would leave it, and may raise Refusal
        self.eviction_watchers = []  # each is called with a pod just before its eviction
        self.events = []
        self._uids = itertools.count(1)

    def all(self, plural):
        return list(self.tables[plural].values())

    def find(self, plural, name, namespace=""):
        return self.tables[plural].get((namespace, name))

    def apply(self, manifest):
        return self.create(plural_of(manifest["kind"]), copied(manifest))

    def create(self, plural, raw, dry_run=False):
        if key_of(raw) in self.tables[plural]:
            raise Refusal(409, "AlreadyExists", f"{plural} {key_of(raw)[1]} already exists")
        given = {key: value for key, value in raw["metadata"].items() if key not in SET_BY_SERVER}
        own = {"uid": f"uid-{next(self._uids)}", "creationTimestamp": stamp(self.clock()), "generation": 1}
        raw = merged({}, raw | {"metadata": given | own})
        if plural == "pods":
            self._admit(raw)
        elif plural == "resourceclaims":
            raw["status"] = {}
        elif plural == "namespaces":
            raw = merged(raw, {"metadata": {"labels": {"kubernetes.io/metadata.name": key_of(raw)[1]}}})
        elif plural == "poddisruptionbudgets":
            raw.setdefault("status", {"disruptionsAllowed": 0})
        return raw if dry_run else self._store(plural, None, raw)

    def patch(self, plural, raw, **patch):
        """Merge this into the present version of the object, if there still is one."""
        if old := self.tables[plural].get(key_of(raw)):
            return self.update(plural, old, merged(old, patch))
        return None

    def update(self, plural, old, new):
        metadata = new["metadata"]
        for field in ("uid", "resourceVersion"):
            if metadata.get(field, old["metadata"][field]) != old["metadata"][field]:
                raise Refusal(409, "Conflict", "the object has been modified")
        if new == old:
            return old
        if new.get("spec") != old.get("spec"):
            new = new | {"metadata": metadata | {"generation": old["metadata"]["generation"] + 1}}
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            return self._remove(plural, new)
        return self._store(plural, old, new)

    def delete(self, plural, raw, grace=None):
        if (old := self.tables[plural].get(key_of(raw))) is None:
            return None
        if plural != "pods" or not old["spec"].get("nodeName"):
            grace = 0
        elif grace is None:
            grace = grace_of(old)
        if not (grace or old["metadata"].get("finalizers")):
            return self._remove(plural, old)
        if old["metadata"].get("deletionGracePeriodSeconds", grace + 1) <= grace:
            return old
        marks = {"deletionTimestamp": stamp(self.clock() + grace), "deletionGracePeriodSeconds": grace}
        return self.patch(plural, old, metadata=marks)

    def request(self, method, path, body, content_type, dry_run):
        namespace, plural, name, part = PATH.fullmatch(path).groups("")
        if not name and method == "GET":
            items = [raw for (space, _), raw in self.tables[plural].items() if namespace in ("", space)]
            return {"items": items, "metadata": {"resourceVersion": str(self.version)}}
        if not name:
            body["metadata"] |= {"namespace": namespace} if namespace else {}
            if plural == "events":
                self.events.append(body)
                return body
            return self.create(plural, body, dry_run)
        if (old := self.find(plural, name, namespace)) is None:
            raise Refusal(404, "NotFound", f"{plural} {name} not found")
        budget = charged_budget(self.all("poddisruptionbudgets"), old) if part == "eviction" else None
        if method == "GET" or (dry_run and method != "PATCH"):
            return old
        if part == "binding":
            return self._bind(old, body)
        if method == "DELETE" or part == "eviction":
            options = body.get("deleteOptions", body)
            if options["preconditions"].get("uid", old["metadata"]["uid"]) != old["metadata"]["uid"]:
                raise Refusal(409, "Conflict", "the uid differs")
            if part == "eviction" and "deletionTimestamp" not in old["metadata"]:
                self._note_eviction(old, budget)
            return self.delete(plural, old, options.get("gracePeriodSeconds"))
        new = _patched(old, body, content_type)
        for policy in self.policies:
            policy(new)
        return new if dry_run else self.update(plural, old, new)

    def scheduled(self):
        """The status of a pod that is bound now."""
        condition = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(self.clock())}
        return {"conditions": [condition]}

    def _bind(self, pod, binding):
        if pod["spec"].get("nodeName") or "deletionTimestamp" in pod["metadata"]:
            raise Refusal(409, "Conflict", "the pod is bound already, or being deleted")
        spec = {"nodeName": binding["target"]["name"]}
        return self.patch("pods", pod, metadata=binding["metadata"], spec=spec, status=self.scheduled())

    def _note_eviction(self, pod, budget):
        for watcher in self.eviction_watchers:
            watcher(pod)
        if budget:
            left = budget["status"]["disruptionsAllowed"] - 1
            self.patch("poddisruptionbudgets", budget, status={"disruptionsAllowed": left})

    def _admit(self, pod):
        spec, namespace = pod["spec"], self.find("namespaces", pod["metadata"]["namespace"])
        if field := invalid_field(pod):
            raise Refusal(422, "Invalid", f"Pod is invalid: {field}: Invalid value")
        ports = [port for container in spec["containers"] for port in container.get("ports", ())]
        if ports and namespace["metadata"].get("labels", {}).get(POD_SECURITY) == "restricted":
            raise Refusal(403, "Forbidden", "violates PodSecurity: hostPort")
        name = spec.get("priorityClassName")
        if (rank := self.find("priorityclasses", name) if name else {"value": 0}) is None:
            raise Refusal(403, "Forbidden", f"no PriorityClass with name {name} was found")
        spec["priority"] = rank["value"]
        spec["preemptionPolicy"] = rank.get("preemptionPolicy", "PreemptLowerPriority")
        spec.setdefault("schedulerName", "default-scheduler")
        pod["status"] = {"phase": "Pending"}

    def _versioned(self, raw):
        self.version += 1
        return raw | {"metadata": raw["metadata"] | {"resourceVersion": str(self.version)}}

    def _store(self, plural, old, new):
        self.tables[plural][key_of(new)] = new = self._versioned(new)
        for watcher in self.watchers:
            watcher(plural, old, new)
        return new

    def _remove(self, plural, raw):
        del self.tables[plural][key_of(raw)]
        raw = self._versioned(raw)
        for watcher in self.watchers:
            watcher(plural, raw, None)
        return raw


def _patched(old, patch, content_type):
    if isinstance(patch, list):
        try:
            return jsonpatch.apply_patch(copied(old), patch, in_place=True)
        except jsonpatch.JsonPatchException as error:
            raise Refusal(422, "Invalid", str(error)) from error
    new = merged(old, patch)
    if "strategic" in content_type and (conditions := patch.get("status", {}).get("conditions")):
        by_type = {condition["type"]: condition for condition in old["status"].get("conditions", ())}
        for condition in conditions:
            by_type[condition["type"]] = merged(by_type.get(condition["type"]), condition)
        new["status"]["conditions"] = list(by_type.values())
    return new
