from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from dibs.api.reservation import ReservationSpec

LEAST = {"template": {}, "owners": [{"labelSelector": {}}]}


def test_defaults():
    spec = ReservationSpec.model_validate(LEAST)
    assert (spec.ttl, spec.expires, spec.allocate_policy) == (None, None, None)
    assert (spec.allocate_once, spec.unschedulable, spec.pre_allocation) == (True, False, False)


def test_expires_keeps_its_zone():
    spec = ReservationSpec.model_validate({**LEAST, "expires": "2030-01-31T18:00:00+05:30"})
    assert spec.expires == datetime(2030, 1, 31, 12, 30, tzinfo=UTC)


def test_the_template_keeps_unknown_fields():
    template = {"spec": {"hostNetwork": True, "containers": [{"image": "unused"}]}}
    spec = ReservationSpec.model_validate({**LEAST, "template": template})
    assert spec.template.model_dump(by_alias=True, exclude_unset=True) == template


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"ttl": "7 days"}, "ttl"),
        ({"expires": "2030-01-31T18:00:00"}, "expires"),
        ({"owners": []}, "owners"),
        ({"allocatePolicy": "Default"}, "allocatePolicy"),
        ({"template": {"spec": {"overhead": {"cpu": "-1"}}}}, "template.spec.overhead.cpu"),
    ],
)
def test_a_refusal_names_the_field(fields, named):
    with pytest.raises(ValidationError, match=named):
        ReservationSpec.model_validate({**LEAST, **fields})
