import pytest
from pydantic import BaseModel

from dibs.api import crds, schemas
from dibs.api.booking import Booking
from dibs.api.reservation_set import ReservationSet


def test_the_generated_files_match_the_models(pytestconfig):
    root = pytestconfig.rootpath
    found = {
        path.relative_to(root): path.read_text()
        for folder in (crds.PLAIN, crds.IN_CHART)
        for path in (root / folder).iterdir()
    }
    assert found == crds.files(), "run ./dev generate"


def undescribed(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(field.get("items", field), f"{path}.{name}")


@pytest.mark.parametrize("kind", crds.KINDS, ids=lambda kind: kind.plural)
def test_every_field_is_described(kind):
    assert list(undescribed(schemas.structural(kind.model))) == []


def test_a_union_that_no_crd_can_express_is_refused():
    class Either(BaseModel):
        spec: int | list[int]

    with pytest.raises(TypeError, match="union"):
        schemas.structural(Either)


def test_a_booking_has_the_spec_of_a_set_but_may_leave_out_owners_and_name_a_workload():
    ours, theirs = (schemas.structural(each)["properties"]["spec"] for each in (Booking, ReservationSet))
    for spec in (ours, theirs):
        del spec["description"], spec["properties"]["owners"]["description"]
    del ours["properties"]["workload"]
    assert theirs["x-kubernetes-validations"].pop(0)["fieldPath"] == ".owners"
    assert ours == theirs
