"""Field by field: a null means absent, and the API server and the operator agree on what dibs uses."""

import json

import pytest

from dibs.api import crds, schemas
from dibs.model import queues, reservations, sets
from dibs.sandbox.errors import ApiError
from tests.api import whole
from tests.api.whole import ABSENT, changed, named

pytestmark = pytest.mark.usefixtures("no_cluster")

PARSERS = {"Reservation": reservations.parse, "ReservationSet": sets.parse, "ReservationQueue": queues.parse}
SPECS = {kind.model.__name__: schemas.structural(kind.model)["properties"].get("spec") for kind in crds.KINDS}
IDENTITY = {"name": "a", "uid": "a", "resourceVersion": "1"}
TEMPLATE = ("spec", "template")
OTHER = {"UDP": "TCP", "Never": "PreemptLowerPriority", "1Gi": "2Gi", "2Mi": "4Mi"}
UNUSED = {"note", "name", "image", "command", "env", "readinessProbe", "containerPort", "readOnly"}
UNUSED |= {"schedulerName", "serviceAccountName"}


def declared(schema, path):
    for name, field in schema.get("properties", {}).items():
        yield (*path, name)
        inner = field.get("items", field)
        yield from declared(inner, (*path, name))


def meaning(stored):
    return PARSERS[stored["kind"]]({"spec": None, **stored, "metadata": IDENTITY})


def created(kube, manifest):
    """What it would mean once created, which is what a first client-side apply does. None if refused."""
    try:
        return meaning(kube.api.call("POST", kube.path(manifest["kind"]) + "?dryRun=All", manifest))
    except ApiError as error:
        assert error.status == 422, error
        return None


def applied(kube, manifests, output):
    flags = ("--server-side", "--dry-run=server", "--validate=false", "-o", output, "-f-")
    return kube.kubectl("apply", *flags, stdin="\n".join(map(json.dumps, manifests)), check=False)


@pytest.mark.parametrize("kind", PARSERS)
def test_each_field_may_be_null_wherever_it_may_be_absent(crd_only, kind):
    manifest = whole.manifests()[kind]
    paths = [("spec",), *whole.fields(manifest["spec"], SPECS[kind], ("spec",))]
    stated = {tuple(key for key in path if isinstance(key, str)) for path in paths}
    assert set(declared(SPECS[kind], ("spec",))) - stated == set()
    assert created(crd_only, manifest)

    nulled = [named(changed(manifest, path, None), f"n{number}") for number, path in enumerate(paths)]
    meant = [created(crd_only, changed(manifest, path, ABSENT)) for path in paths]
    for path, each, absent in zip(paths, nulled, meant, strict=True):
        assert created(crd_only, each) == absent, path

    # The scale subresource leaves no way to accept a null in spec.replicas.
    valid = [n for n, path in enumerate(paths) if meant[n] and path != ("spec", "replicas")]
    done = applied(crd_only, [nulled[n] for n in valid], "json")
    assert done.stderr == ""
    for n, stored in zip(valid, json.loads(done.stdout)["items"], strict=True):
        assert meaning(stored) == meant[n], paths[n]
    assert applied(crd_only, [each for n, each in enumerate(nulled) if n not in valid], "name").stdout == ""


def leaves(value, path):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def other(value):
    return (
        not value
        if isinstance(value, bool)
        else value + 1
        if isinstance(value, int)
        else OTHER.get(value, "b")
    )


def template_fields(manifest):
    return whole.fields(
        manifest["spec"]["template"], SPECS["Reservation"]["properties"]["template"], TEMPLATE
    )


def placed(kube, manifest, name):
    kube.create(named(manifest, name))
    return kube.patch("Reservation", name, {"status": {"nodeName": "a"}}, subresource="status")


def outcome(kube, stored, path, value):
    """Whether the API server refuses this edit, and whether the operator sees another template."""
    edited = changed(stored, path, value)
    differs = reservations.parse(edited).digest != reservations.parse(stored).digest
    try:
        kube.api.call("PUT", kube.path("Reservation", stored["metadata"]["name"]) + "?dryRun=All", edited)
    except ApiError as error:
        assert "cannot be changed once the reservation has a node" in error.message
        return True, differs
    return False, differs


@pytest.fixture(scope="module")
def stored(crd_only):
    return placed(crd_only, whole.manifests()["Reservation"], "whole")


def test_an_edit_is_refused_exactly_if_dibs_uses_that_part(crd_only, stored):
    for path, value in leaves(stored["spec"]["template"], TEMPLATE):
        if path[-1] == "resourceClaimName":  # It is refused whether placed or not.
            continue
        used = not (UNUSED & set(path) or path[3:] == ("containers", 0, "restartPolicy"))
        assert outcome(crd_only, stored, path, other(value)) == (used, used), path


def test_no_part_that_dibs_uses_can_be_removed(crd_only, stored):
    for path in template_fields(stored):
        if path[-1] == "resourceClaimTemplateName":  # It is required.
            continue
        refused, differs = outcome(crd_only, stored, path, ABSENT)
        assert refused or not differs, path


@pytest.mark.parametrize(
    ("part", "item", "used"),
    [
        (
            "containers",
            {"name": "logs", "image": "b", "resources": {}, "ports": [{"containerPort": 1}]},
            False,
        ),
        ("initContainers", {"name": "migrate", "resources": {"requests": {"cpu": None}}}, False),
        ("volumes", {"name": "keys", "secret": {"secretName": "b"}}, False),
        ("containers", {"resources": {"limits": {"example.com/device": 1}}}, True),
        ("containers", {"ports": [{"hostPort": 1}]}, True),
        ("volumes", {"name": "data", "persistentVolumeClaim": {"claimName": "b"}}, True),
    ],
)
def test_a_new_container_or_volume_is_refused_only_if_it_needs_something(crd_only, stored, part, item, used):
    items = [item, *stored["spec"]["template"]["spec"][part]]
    assert outcome(crd_only, stored, (*TEMPLATE, "spec", part), items) == (used, used)


def test_a_null_that_comes_or_goes_is_no_edit(crd_only):
    """kubectl stores the nulls of a first apply, and its patches remove them."""
    manifest = whole.manifests()["Reservation"]
    for number, path in enumerate(template_fields(manifest)):
        if (
            path[-1] not in ("hugepages-2Mi", "hugepages-1Gi", "resourceClaimTemplateName")
            and "labelSelector" not in path[:-1]
        ):
            before, after = (None, ABSENT) if number % 2 else (ABSENT, None)
            stored = placed(crd_only, changed(manifest, path, before), f"n{number}")
            assert outcome(crd_only, stored, path, after) == (False, False), path
            refused, differs = outcome(crd_only, stored, TEMPLATE, manifest["spec"]["template"])
            assert refused or not differs, path
