"""The API server's own verdict on a template comes when the booking is asked for."""

from dibs.sandbox.nodes import devices
from tests.builders import booking, claim_template, claiming, device_request, task
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import HOLDS


def test_a_template_whose_hold_would_be_refused_is_not_confirmed(kube, teams):
    teams.set_up(1, "vision")
    schedule = teams.manifest("vision", "any", 8, soon(86400), 3600)["spec"]["schedule"]
    container = {"resources": {"limits": {GPU: 1}}, "ports": [{"containerPort": 80, "hostPort": 80}]}
    labelled = task("work", 1, {GPU: 1})
    labelled["template"]["metadata"] = {"labels": {"team": "not a value"}}
    refused = {
        "port": (task("work", 1, template={"containers": [container]}), "holds.hostPorts=true"),
        "operator": (
            task("work", 1, template={"tolerations": [{"key": "a", "operator": "exists"}]}),
            '"exists"',
        ),
        "label": (labelled, '"not a value"'),
        "selector": (task("work", 1, template={"nodeSelector": {"a": "b c"}}), '"b c"'),
    }
    teams.edit_queue("vision", autoscaled=True)  # No node has that label.
    for name, (work, saying) in refused.items():
        teams.apply("vision", booking(name, work, namespace="vision", schedule=schedule))
        answer = teams.answer("vision", name)
        assert (answer["status"], answer["reason"]) == ("False", "HoldRefused") and saying in answer[
            "message"
        ]

    teams.apply(
        "vision", booking("operator", task("work", 1, {GPU: 1}), namespace="vision", schedule=schedule)
    )
    assert teams.answer("vision", "operator")["status"] == "True"
    assert not kube.list("Pod", HOLDS)


def test_devices_are_booked_as_kube_scheduler_then_allocates_them(kube, gpus, teams):
    teams.set_up(0, "vision")
    gpus.add_node("n1", 4)
    fabric = devices.resource_slice("n1", 2)
    kube.create(
        fabric | {"metadata": {"name": "fabric"}, "spec": fabric["spec"] | {"driver": "fabric.example"}}
    )
    own = f"device.attributes['{devices.DRIVER}']"
    for name, request, reason in (
        ("high", device_request(2, f"{own}.index >= 2"), "Confirmed"),
        ("low", device_request(2, f"{own}.numa == 0"), "Confirmed"),
        ("more", device_request(1), "NoRoom"),
    ):
        kube.create(claim_template(name, request, namespace="vision"))
        teams.apply("vision", booking(name, task(template=claiming(name)), namespace="vision", ttl="1h"))
        teams.answer("vision", name, reason)
    gpus.holds(*(f"n1/gpu-{number}" for number in range(4)))
