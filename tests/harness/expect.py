"""The steps that end-to-end tests are written in. Each waits for a state, with a deadline."""

import json
from concurrent.futures import ThreadPoolExecutor

from dibs.sandbox.errors import ApiError
from dibs.sandbox.processes import clean_environment
from tests import builders
from tests.harness import forking
from tests.harness.waiting import until

HOLDS = "dibs-holds"
S = "scheduling.koordinator.sh/"


def condition(obj, kind):
    return next((c for c in (obj or {}).get("status", {}).get("conditions", []) if c["type"] == kind), {})


def at_once(action, items):
    with ThreadPoolExecutor(20) as pool:
        return list(pool.map(action, items))


class Expect:
    """`kind` is what `status`, `reaches` and `shows` look at."""

    def __init__(self, kube, kind="Reservation"):
        self.kube = kube
        self.kind = kind

    def status(self, name):
        return self.kube.get(self.kind, name).get("status", {})

    def reaches(self, name, phase, reason=None, seconds=15):
        """Wait for a reservation's phase and Ready reason, and return that condition."""
        __tracebackhide__ = True
        wanted, seen = (phase, reason or phase), {}

        def there():
            seen.update(self.kube.get(self.kind, name))
            return (seen.get("status", {}).get("phase"), condition(seen, "Ready").get("reason")) == wanted

        until(there, lambda: f"{name} is {wanted}, not {seen.get('status')}", seconds)
        return condition(seen, "Ready")

    def shows(self, name, **fields):
        """Wait for these fields of a reservation's status. None means absent."""
        __tracebackhide__ = True
        until(
            lambda: all(self.status(name).get(key) == value for key, value in fields.items()),
            lambda: f"{name} shows {fields}, not {self.status(name)}",
        )

    def reserve(self, name, requests=None, **fields):
        """Create a reservation, wait until it is held, and return its node."""
        self.kube.create(builders.reservation(name, requests, **fields))
        self.reaches(name, "Available")
        return self.status(name)["nodeName"]

    def pods(self, app, count):
        """Wait until so many pods of this app exist, and return their names."""

        def found():
            return [each["metadata"]["name"] for each in self.kube.list("Pod", "default", {"app": app})]

        until(lambda: len(found()) == count, lambda: f"{app} has {count} pods, not {found()}")
        return found()

    def runs(self, name, namespace="default", seconds=15):
        """Wait until the pod runs, and return its node."""
        __tracebackhide__ = True

        def pod():
            return self.kube.get("Pod", name, namespace)

        until(
            lambda: pod()["status"]["phase"] == "Running", lambda: f"{name} runs: {pod()['status']}", seconds
        )
        return pod()["spec"]["nodeName"]

    def start(self, manifest):
        """Create a pod, wait until it runs, and return its node."""
        metadata = self.kube.create(manifest)["metadata"]
        return self.runs(metadata["name"], metadata["namespace"])

    def joined(self, name, namespace="default"):
        """Wait until the pod runs, and return the name of its reservation, or None."""
        self.runs(name, namespace)
        metadata = self.kube.get("Pod", name, namespace)["metadata"]
        notes = metadata.get("annotations", {})
        genuine = notes.get("dibs.dev/owner-uid") == metadata["uid"]
        return json.loads(notes[S + "reservation-allocated"])["name"] if genuine else None

    def join(self, manifest):
        metadata = self.kube.create(manifest)["metadata"]
        return self.joined(metadata["name"], metadata["namespace"])

    def waits(self, name, reason="Unschedulable", saying="", namespace="default"):
        """Wait for PodScheduled=False with this reason and these words, and return the message."""
        __tracebackhide__ = True
        seen = {}

        def told():
            seen.update(condition(self.kube.get("Pod", name, namespace), "PodScheduled"))
            return (seen.get("status"), seen.get("reason")) == ("False", reason) and saying in seen["message"]

        until(told, lambda: f"{name} waits with {reason} and {saying!r}, not {seen}")
        return seen["message"]

    def stranger(self, name="stranger", requests=None, **spec):
        """A pod that wants room, and that kube-scheduler has turned away."""
        self.kube.create(builders.pod(name, requests, **spec))
        self.waits(name)

    def priority(self, value, preempts=True):
        """The name of a priority class with this value, which admission knows."""
        name = f"p{value}" + ("" if preempts else "-polite")
        policy = "PreemptLowerPriority" if preempts else "Never"
        if not self.kube.get("PriorityClass", name):
            manifest = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": value}
            self.kube.create({**manifest, "metadata": {"name": name}, "preemptionPolicy": policy})
            until(
                lambda: not self.refusal(builders.pod("trial", priorityClassName=name)), f"{name} is usable"
            )
        return name

    def namespace(self, name, labels=None):
        self.kube.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )
        return name

    def budget(self, labels, **spec):
        """A PodDisruptionBudget whose status has been written."""
        head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "budget"}}
        self.kube.create({**head, "spec": {"selector": {"matchLabels": labels}, **spec}})
        until(
            lambda: self.kube.get("PodDisruptionBudget", "budget")["status"]["expectedPods"],
            "it has a status",
        )

    def dibs(self, *words):
        done = forking.dibs([*words, "--kubeconfig", self.kube.sandbox.kubeconfig], clean_environment())
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, manifest, path=None):
        """What the API server says against a dry run, if anything."""
        path = path or self.kube.path(manifest["kind"], namespace=manifest["metadata"].get("namespace"))
        try:
            self.kube.api.call("POST", f"{path}?dryRun=All", manifest)
        except ApiError as error:
            return error.message
        return ""

    def forbid(self, resource, expression, message):
        """Have admission refuse to create what meets the expression. It takes a moment to be in force."""
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}
        validations = [{"expression": f"!({expression})", "message": message}]
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "forbid"}}
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
        self.kube.create({**head, "kind": "ValidatingAdmissionPolicy", "spec": policy})
        binding = {"policyName": "forbid", "validationActions": ["Deny"]}
        self.kube.create({**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def own_pods(self, role=None):
        return self.kube.list("Pod", HOLDS, role and {"dibs.dev/role": role})

    def holds(self, *expected):
        """Wait until dibs's pods are exactly these holds, each given as (node, requests)."""
        __tracebackhide__ = True

        def found():
            return sorted(map(_shape, self.own_pods()), key=str)

        wanted = sorted((("hold", node, requests) for node, requests in expected), key=str)
        until(lambda: found() == wanted, lambda: f"dibs's pods are {wanted}, not {found()}", 30)

    def event(self, name, reason, saying=""):
        """Wait for an Event about the named object, and return its message."""
        __tracebackhide__ = True

        def found():
            about = [e for e in self.kube.list("Event") if e["involvedObject"]["name"] == name]
            return next(
                (e["message"] for e in about if e["reason"] == reason and saying in e["message"]), None
            )

        return until(found, f"{name} has an Event {reason}")

    def finish(self, name, namespace="default"):
        """Have a simulated node end the pod's containers."""
        notes = {"sandbox.dibs.dev/run-seconds": "0"}
        self.kube.patch("Pod", name, {"metadata": {"annotations": notes}}, namespace)

    def gone(self, name, kind="Pod", namespace="default", seconds=15):
        until(lambda: not self.kube.get(kind, name, namespace), f"{name} is gone", seconds)


def _shape(pod):
    requests = pod["spec"]["containers"][0]["resources"]["requests"]
    stated = {name: value for name, value in requests.items() if value != "0"}
    return pod["metadata"]["labels"]["dibs.dev/role"], pod["spec"].get("nodeName"), stated
