"""A Booking has a control-plane node only if its queue names the node's group."""

import pytest

from dibs.api import names
from dibs.model import terms
from tests.builders import reservation, reservation_set
from tests.fake.bookings import GPU, Teams, book, gpu_node, gpus, window
from tests.fake.daemons import counts, daemon_pod, daemon_set

YES, NO_ROOM, LOST = ("True", "Confirmed"), ("False", "NoRoom"), ("False", "CapacityLost")
ROLE, OLD_ROLE = "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"
ANYWHERE = {"tolerations": [{"operator": "Exists"}]}


def taint(key, effect="NoSchedule"):
    return {"key": key, "effect": effect}


def with_control_plane(workers=0, label=ROLE, taints=None):
    """The toy scheduler takes the first node that fits, which is the control plane's."""
    teams, labels = Teams(0), {label: "", names.NODE_GROUP_LABEL: "system"}
    teams.add(gpu_node("cp", labels=labels, taints=[taint(ROLE)] if taints is None else taints))
    teams.add(*(gpu_node(f"n{number + 1}") for number in range(workers)))
    return teams


def name_the_group(teams, strength):
    teams.patch("a", spec={"affinity": {"nodeGroupAffinity": {strength: ["system"]}}})


def held_nodes(teams):
    return [pod.node for pod in teams.cache.pods.values() if pod.role and pod.node]


@pytest.mark.parametrize(
    ("label", "taints", "answer"),
    [
        (ROLE, [taint(ROLE)], NO_ROOM),
        ("other", [taint(OLD_ROLE)], NO_ROOM),
        (ROLE, [taint("CriticalAddonsOnly", "NoExecute")], NO_ROOM),
        (ROLE, [], YES),
        (ROLE, [taint(ROLE, "PreferNoSchedule")], YES),
        (ROLE, [taint("node.kubernetes.io/disk-pressure")], YES),
        ("other", [taint("dedicated")], YES),
    ],
)
def test_which_nodes_are_the_control_planes(label, taints, answer):
    teams = with_control_plane(label=label, taints=taints)
    assert teams.ask(book("b", 8, 48, 1, template=ANYWHERE)) == answer
    assert ("control-plane node" in teams.says("b")) == (answer == NO_ROOM)


@pytest.mark.parametrize("strength", [terms.REQUIRED, terms.PREFERRED])
def test_a_queue_that_names_the_group_may_have_it_until_it_no_longer_does(strength):
    teams = with_control_plane()
    assert teams.ask(book("b", 8, 1, 1, template={**ANYWHERE, "nodeName": "cp"})) == NO_ROOM
    name_the_group(teams, strength)
    assert teams.answer("b") == YES
    teams.patch("a", spec={"affinity": None})
    assert teams.answer("b") == LOST


@pytest.mark.parametrize("autoscaled", [False, True])
def test_a_template_that_tolerates_everything_holds_a_worker(autoscaled):
    teams = with_control_plane(workers=1)
    teams.patch("a", spec={"autoscaled": autoscaled})
    assert teams.ask(book("b", 8, 0, 1, template=ANYWHERE))[0] == "True"
    assert held_nodes(teams) == ["n1"]


def test_an_idle_member_moves_off_a_node_that_its_queue_no_longer_names():
    teams = with_control_plane()
    name_the_group(teams, terms.PREFERRED)
    assert (teams.ask(book("b", 8, 0, 1, template=ANYWHERE)), held_nodes(teams)) == (YES, ["cp"])
    teams.add(gpu_node("n1"))
    teams.patch("a", spec={"affinity": None})
    assert (teams.answer("b"), held_nodes(teams)) == (YES, ["n1"])


def test_the_ask_of_a_template_that_does_not_tolerate_the_control_plane_names_no_node():
    teams = with_control_plane()
    teams.patch("a", spec={"autoscaled": True})
    teams.ask(book("b", 16, 0, 1, each=16))
    assert terms.node_terms(teams.the("ask").spec) is None


def test_plain_reservations_and_sets_may_have_the_control_plane():
    teams = with_control_plane()
    teams.add(reservation("r", {GPU: 4}, template=ANYWHERE))
    assert teams.ask(reservation_set("s", gpus(4, 4, template=ANYWHERE), schedule=window(0, 1))) == YES
    assert held_nodes(teams) == ["cp", "cp"]


@pytest.mark.parametrize("pin", [{"nodeSelector": {"pool": "mine"}}, {"nodeName": "n1"}])
def test_a_booking_that_is_pinned_to_a_worker_is_told_of_that_worker_first(pin):
    teams = with_control_plane()
    teams.add(gpu_node("n1", labels={"pool": "mine"}))
    assert teams.ask(book("b", 8, 1, 1, template={**ANYWHERE, **pin})) == YES
    teams.add(daemon_set({GPU: 1}, counts(1, 1), nodeName="n1"), daemon_pod("n1", {GPU: 1}))
    assert teams.answer("b") == LOST
    assert teams.says("b").endswith(
        f"it would be on a node with too little {GPU}, as DaemonSets take {GPU} 1 of it, "
        "or on a node that the pod's node selector or affinity rules out"
    )
