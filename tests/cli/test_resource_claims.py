"""What `dibs reserve` and `dibs book` draft for pods that share a claim, or whose claim has alternatives."""

import asyncio

import pytest

from dibs.api import names
from dibs.cli import templates
from dibs.cli.errors import Failure
from dibs.cli.reserve import drafting, resource_claims
from dibs.cluster.client import ApiError
from dibs.model import steering
from tests.builders import (
    claim_template,
    claiming,
    device_request,
    first_available,
    owner,
    resource_claim,
    workload,
)
from tests.fake.cluster import FakeCluster

ON_N2 = {"nodeSelector": {"nodeSelectorTerms": [steering.by_name("In", "n2")]}}
SHARED = claiming(shared="ours")


def allocated(allocation):
    return resource_claim("ours") | {"status": {"allocation": allocation}}


def drafted(source, requests=None, claims=SHARED, for_later=False, roles=None, **options):
    """With no `source`, the user may not read it. `roles` has the pods of each of several templates."""

    class Client:
        async def get(self, path):
            if source is None:
                raise ApiError(403, "forbidden")
            assert path.endswith(f"/default/{source['kind'].lower()}s/{source['metadata']['name']}")
            return source

    web = workload("Deployment", "web", owner("p", requests, **claims))
    (own,) = templates.of(web)
    found = roles(own) if roles else [own]
    found = resource_claims.settled(
        found, asyncio.run(resource_claims.read(Client(), "default", found)), for_later
    )
    return drafting.draft(web, ttl="1h", admitted=found, **options)


@pytest.mark.parametrize("source", [resource_claim("ours"), None], ids=["readable", "forbidden"])
def test_a_shared_claim_is_reserved_though_the_pods_request_nothing_else(source):
    manifest = drafted(source, {}).manifest
    assert manifest["spec"]["template"]["spec"]["resourceClaims"] == SHARED["resourceClaims"]
    assert FakeCluster(manifest).cache.reservations["default-web"].fatal_error == ""


def test_the_pods_that_share_a_claim_get_their_room_on_one_node():
    manifest = drafted(resource_claim("ours"), replicas=3).manifest
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    assert (manifest["kind"], container["resources"]["requests"]) == (
        "Reservation",
        {"cpu": "3", "pods": "3"},
    )


def test_only_the_role_that_shares_a_claim_is_kept_on_one_node():
    def roles(own):
        return [own._replace(name="a", pods=2), own._replace(name="b", pods=2).stating(resourceClaims=[])]

    tasks = drafted(resource_claim("ours"), roles=roles).manifest["spec"]["tasks"]
    sizes = [
        (t["replicas"], t["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]) for t in tasks
    ]
    assert sizes == [(1, "2"), (2, "1")]


def test_two_roles_that_share_a_claim_are_refused():
    with pytest.raises(Failure, match=r"2 of its pod templates share the claim ours.*Write one reservation"):
        drafted(resource_claim("ours"), roles=lambda own: [own, own._replace(name="other")])


def test_for_a_claim_that_is_in_use_the_room_is_beside_its_devices():
    manifest, (note,) = drafted(allocated(ON_N2))
    read = FakeCluster(manifest).cache.reservations["default-web"]
    assert (read.pinned, read.template.pending.resource_claims) == ("n2", ())
    assert "the claim ours has its devices" in note
    with pytest.raises(Failure, match="its pods need only the claim ours, which keeps its devices"):
        drafted(allocated(ON_N2), {})


@pytest.mark.parametrize(("allocation", "is_booked"), [(ON_N2, True), ({}, False)], ids=["local", "remote"])
def test_a_booking_is_for_the_local_devices_of_a_claim_that_is_in_use_now(allocation, is_booked):
    manifest, (note,) = drafted(allocated(allocation), for_later=True)
    spec = manifest["spec"]["template"]["spec"]
    assert ("resourceClaims" in spec, "affinity" in spec, "is in use" in note) == (
        is_booked,
        False,
        is_booked,
    )


ORDINARY = {"schedulerName": None, **claiming("either")}
EITHER = claim_template("either", first_available(device_request(2, name="a"), device_request(name="b")))


def test_a_booking_is_refused_for_pods_that_would_take_an_alternative_outside_it():
    with pytest.raises(Failure, match=r"claim either has alternatives.*the label dibs.dev/booking: NAME"):
        drafted(EITHER, claims=ORDINARY, for_later=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own._replace(metadata={"labels": {names.BOOKING: "mine"}}),
        lambda own: own._replace(metadata={"annotations": {names.AFFINITY: "{}"}}),
        lambda own: own.stating(schedulerName="dibs"),
    ],
    ids=["label", "affinity", "scheduler"],
)
def test_pods_that_come_to_dibs_get_a_booking_of_their_first_alternative(change):
    found = drafted(EITHER, claims=ORDINARY, for_later=True, roles=lambda own: [change(own)])
    assert found.notes == ["this is for the first alternative of the claim either"]


def test_it_says_which_alternative_is_reserved():
    (note,) = drafted(EITHER, claims=ORDINARY).notes
    assert "the first alternative of the claim either. Its pods take that once" in note
    assert drafted(claim_template("one"), claims=claiming("one")).notes == []
