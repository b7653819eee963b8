"""What the real API server accepts and refuses as a new Reservation, or as an edit of one."""

import json
import uuid

import pytest
import yaml

from dibs.api import quantities
from dibs.api.owners import MAX_EXPRESSIONS, MAX_OWNERS
from dibs.api.reservation import Reservation
from dibs.sandbox.errors import ApiError
from tests.harness.waiting import until

pytestmark = pytest.mark.usefixtures("no_cluster")

LEAST = {"template": {}, "owners": [{"labelSelector": {}}]}
CPU = "spec.template.spec.containers[0].resources.requests.cpu"
EXPRESSION = "spec.owners[0].labelSelector.matchExpressions[0]"


def manifest(fields="{}", name="sample"):
    """A Reservation whose spec has these fields, given as YAML."""
    return {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": name},
        "spec": {**LEAST, **yaml.safe_load(fields)},
    }


def pod(fields):
    return f"template: {{spec: {{{fields}}}}}"


def cpu(value):
    return pod(f"containers: [{{resources: {{requests: {{cpu: {value}}}}}}}]")


def expression(fields):
    return f"owners: [{{labelSelector: {{matchExpressions: [{{key: app, {fields}}}]}}}}]"


def apply(kube, obj, *flags):
    return kube.kubectl("apply", "-f", "-", *flags, stdin=json.dumps(obj), check=False)


ACCEPTED = [
    *map(cpu, ["0.5", "2", "0", "500m", "1e3", "1.0e+3", "1.5Gi", "'+.5'"]),
    *(f"ttl: {ttl}" for ttl in ["0", "'0'", "0s", "1h30m", "1.5h", "500\u00b5s", "2562047h"]),
    *(f"ttl: {ttl}" for ttl in ["30d", "2w", "1w1.5d12h", "99999d", "9999w"]),
    "expires: '2030-01-31T18:00:00+05:30'",
    "{ttl: 1h, expires: '2030-01-31T18:00:00.5Z'}",
    "owners: [{controller: {kind: Job, name: train}}, {controller: {uid: abc}}, {object: {}}]",
    "owners: [{controller: {apiVersion: '', kind: Job, name: '', uid: '', blockOwnerDeletion: true}}]",
    "owners: [{object: {apiVersion: v1, kind: Pod, name: a, resourceVersion: '1', fieldPath: x}}]",
    expression("operator: In, values: [a]"),
    expression("operator: Exists, values: []"),
    "taints: [{key: team, value: a, effect: NoExecute, timeAdded: '2030-01-31T18:00:00Z'}]",
    "{allocatePolicy: Restricted, preAllocation: true, preAllocationPolicy: {mode: Default}}",
    pod("priority: 1000000000, priorityClassName: high, resourceClaims: []"),
    pod("volumes: [{name: a, emptyDir: {}}], containers: [{image: a, ports: [{hostPort: 80}]}]"),
    pod("tolerations: [{operator: Exists}], affinity: {podAntiAffinity: {anything: [1]}}"),
]


def test_what_people_type_is_stored_whole_and_the_models_read_it(crd_only):
    written = [manifest(fields, f"accepted-{number}") for number, fields in enumerate(ACCEPTED)]
    crd_only.apply(*written)
    for obj in written:
        stored = crd_only.get("Reservation", obj["metadata"]["name"])
        assert stored["spec"] == {"allocateOnce": True, **obj["spec"]}
        Reservation.model_validate(stored)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        *(
            (f"ttl: {ttl}", "spec.ttl", "30d or 2w")
            for ttl in ["7D", "1y", "2 weeks", "999999d", "99999w", "-1h", "3600", "''", "2562048h"]
        ),
        ("ttl: 1.5", "spec.ttl", ""),
        ("expires: tomorrow", "spec.expires", "date-time"),
        ("expires: '2030-01-31T18:00:00'", "spec.expires", "date-time"),
        *((cpu(bad), CPU, "") for bad in ["lots", "1GB", "''", "-1", "-0.5", "-1m", "true", "[1]", "{a: 1}"]),
        (pod("initContainers: [{resources: {limits: {memory: 1K}}}]"), "resources.limits.memory", "1K"),
        (pod("resources: {requests: {cpu: -1}}"), "spec.template.spec.resources.requests.cpu", ""),
        (pod("overhead: {cpu: some}"), "spec.template.spec.overhead.cpu", "some"),
        (pod("containers: [{resources: {request: {cpu: 1}}}]"), "resources.request", "unknown field"),
        (
            pod("resourceClaims: [{name: gpu}]"),
            "spec.template.spec.resourceClaims[0]",
            "needs resourceClaimTemplateName",
        ),
        (pod("priorityClassName: system-node-critical"), "spec.template.spec.priorityClassName", "system-*"),
        (pod("priority: 1000000001"), "spec.template.spec.priority", ""),
        (pod("preemptionPolicy: never"), "spec.template.spec.preemptionPolicy", "Never"),
        ("template: null", "spec.template", "Required"),
        ("owners: []", "spec.owners", "at least 1"),
        ("owners: [{}]", "spec.owners[0]", "at least 1"),
        ("owners: [{labelSelector: null}]", "spec.owners[0]", "at least 1"),
        ("owners: [{controller: {}}]", "spec.owners[0].controller", "at least 1"),
        (expression("operator: Equals, values: [a]"), f"{EXPRESSION}.operator", "DoesNotExist"),
        (expression("operator: In"), f"{EXPRESSION}.values", "at least one value"),
        (expression("operator: NotIn, values: []"), f"{EXPRESSION}.values", "at least one value"),
        (expression("operator: Exists, values: [a]"), f"{EXPRESSION}.values", "take none"),
        ("allocatePolicy: restricted", "spec.allocatePolicy", "Restricted"),
        ("taints: [{key: a, effect: Never}]", "spec.taints[0].effect", "NoSchedule"),
        ("preAllocationPolicy: {mode: Node}", "spec.preAllocationPolicy.mode", "Unsupported value"),
        ("alocateOnce: false", "spec.alocateOnce", "unknown field"),
        ("owners: [{labelSelector: {app: a}}]", "spec.owners[0].labelSelector.app", "unknown field"),
        ("owners: [{object: {namspace: a}}]", "spec.owners[0].object.namspace", "unknown field"),
    ],
)
def test_kubectl_apply_refuses_it_and_names_the_field(crd_only, fields, field, words):
    done = apply(crd_only, manifest(fields), "--dry-run=server")
    assert done.returncode
    assert field in done.stderr
    assert words in done.stderr


def test_the_stated_limits_can_be_reached_but_not_passed(crd_only):
    expressions = [{"key": "app", "operator": "In", "values": ["a"]}] * MAX_EXPRESSIONS
    largest = manifest(name="largest")
    largest["spec"]["owners"] = [{"labelSelector": {"matchExpressions": expressions}}] * MAX_OWNERS
    path = crd_only.path("Reservation") + "?dryRun=All"
    crd_only.api.call("POST", path, largest)
    largest["spec"]["owners"] = [{"object": {}}] * (MAX_OWNERS + 1)
    with pytest.raises(ApiError, match=f"spec.owners.*at most {MAX_OWNERS}"):
        crd_only.api.call("POST", path, largest)


def test_quantities_are_read_and_shown_as_the_api_server_does(crd_only):
    spellings = ["0.5", "1e3", "2100m", "1.5Gi", "0.1Ki", "1n", "1001u", "1.0001", "5.", "1000M", "12e-1"]
    written = {f"kubernetes.io/written-{number}": text for number, text in enumerate(spellings)}
    shown = {
        f"kubernetes.io/{resource}-{number}": quantities.show(resource, quantities.parse(text))
        for number, text in enumerate(spellings)
        for resource in ("cpu", "memory")
    }
    node = {"metadata": {"name": "amounts"}, "status": {"capacity": written | shown}}
    stored = crd_only.api.call("POST", "/api/v1/nodes?dryRun=All", node)["status"]["capacity"]
    assert {name: stored[name] for name in shown} == shown
    for name, text in written.items():
        assert quantities.parse(stored[name]) == quantities.parse(text)


TEMPLATE = """
template:
  metadata: {creationTimestamp: null, namespace: a, labels: {app: a}}
  spec:
    hostNetwork: true
    securityContext: null
    nodeSelector: {zone: a}
    affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}
    tolerations: [{key: a, effect: NoSchedule}]
    overhead: {cpu: 100m}
    containers: [{image: a, resources: {requests: {cpu: 0.5, memory: 1Gi}}}]
"""


def set_status(kube, name, status):
    return kube.patch("Reservation", name, {"status": status}, subresource="status")


def placed(kube, *flags):
    name = f"placed-{uuid.uuid4().hex[:8]}"
    assert apply(kube, manifest(TEMPLATE, name), *flags).returncode == 0
    set_status(kube, name, {"phase": "Available", "nodeName": "node-1"})
    return name


@pytest.fixture(scope="module")
def on_a_node(crd_only):
    return placed(crd_only)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cpu: 0.5", "cpu: 0.6"),
        ("1Gi", "2Gi"),
        ("memory: 1Gi", "ephemeral-storage: 1Gi"),
        (", memory: 1Gi", ""),
        ("requests", "limits"),
        ("100m", "200m"),
        ("zone: a", "rack: a"),
        ("podAffinity", "podAntiAffinity"),
        ("effect: NoSchedule", "value: b"),
        ("app: a", "app: b"),
        ("memory: 1Gi", "memory: 1Gi, example.com/device: 1"),
        ("image: a", "ports: [{containerPort: 80}]"),
        ("hostNetwork: true", "hostNetwork: false"),
        ("hostNetwork: true", "runtimeClassName: kata"),
        ("hostNetwork: true", "subdomain: a"),
        ("namespace: a", "namespace: b"),
    ],
)
def test_a_placed_template_cannot_be_edited(crd_only, on_a_node, old, new):
    done = apply(crd_only, manifest(TEMPLATE.replace(old, new), on_a_node), "--dry-run=server")
    assert "cannot be changed once the reservation has a node" in done.stderr


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
def test_a_placed_reservation_can_be_applied_again_and_otherwise_edited(crd_only, flags):
    name = placed(crd_only, *flags)
    edits = "ttl: 2h\nowners: [{object: {name: b}}]\nunschedulable: true\nallocateOnce: false"
    for fields in (TEMPLATE, TEMPLATE.replace("creationTimestamp: null,", ""), TEMPLATE + edits):
        done = apply(crd_only, manifest(fields, name), *flags)
        assert done.returncode == 0, done.stderr
    assert crd_only.get("Reservation", name)["spec"]["ttl"] == "2h"


def test_the_template_can_be_edited_while_there_is_no_node(crd_only):
    name = placed(crd_only)
    set_status(crd_only, name, {"phase": "Pending", "nodeName": None, "previousNodeName": "node-1"})
    crd_only.apply(manifest(cpu(3), name))


@pytest.mark.parametrize("phase", ["Succeeded", "Expired", "Failed"])
def test_a_terminal_phase_is_final(crd_only, phase):
    name = placed(crd_only)
    set_status(crd_only, name, {"phase": phase})
    set_status(crd_only, name, {"usage": "cpu 0/1"})
    for status in ({"phase": "Available"}, {"phase": None}, None):
        with pytest.raises(ApiError, match=r"status\.phase: Forbidden"):
            set_status(crd_only, name, status)


def test_the_columns_say_whether_where_how_much_and_until_when(crd_only):
    name = placed(crd_only)
    ready = {"type": "Ready", "status": "True", "reason": "Available", "message": "all-held"}
    status = {"conditions": [ready], "usage": "1/4", "expiresAt": "2999-01-31T18:00:00Z"}
    set_status(crd_only, name, status)
    header, row = map(str.split, crd_only.kubectl("get", "rsv", name, "-o", "wide").stdout.splitlines())
    assert header == ["NAME", "PHASE", "READY", "REASON", "NODE", "USED", "EXPIRES", "AGE", "MESSAGE"]
    assert row[1:7] == ["Available", "True", "Available", "node-1", "1/4", "2999-01-31T18:00:00Z"]
    assert row[8] == "all-held"


def test_kubectl_explain_helps(crd_only):
    def explained():
        return "1h30m" in crd_only.kubectl("explain", "reservation.spec.ttl", check=False).stdout

    until(explained, "the schema is published")
