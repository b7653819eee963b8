"""Each feature of colocation by itself, time policies, and turning them off."""

import json
import time

import pytest

from dibs.api import names
from dibs.sandbox.bundled import EXAMPLES
from tests.builders import borrower, owner, pod
from tests.harness.waiting import until

CPU, MEMORY = "dibs.dev/batch-cpu", "dibs.dev/batch-memory"
WHOLE = {"cpu": 4, "memory": "16Gi"}
LENDS = {"dibs.dev/colocation": "true"}


def only(feature):
    return "colocation.enabled=true", f"colocation.features={{{feature}}}"


def capped(kube, manifest):
    made = kube.api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", manifest)["spec"]
    containers = made.get("initContainers", []) + made["containers"]
    return [each["resources"].get("limits", {}).get("cpu") for each in containers]


def allocatable(kube):
    return kube.get("Node", "n1")["status"]["allocatable"]


@pytest.mark.slow
def test_oversubscription_alone_only_advertises_and_turning_it_off_removes_all(kube, expect, configure):
    kube.add_node("n1", LENDS)
    expect.reserve("r", WHOLE)
    before = allocatable(kube)
    assert CPU not in before
    configure(*only("OverSubscription"))
    kube.kubectl("apply", "-f", EXAMPLES / "borrower.yaml")
    assert {expect.runs(name) for name in expect.pods("transcode", 2)} == {"n1"}
    assert (allocatable(kube)[CPU], capped(kube, borrower("b"))) == ("2400", [None])
    expect.join(owner("o", WHOLE))
    until(lambda: allocatable(kube)[CPU] == "0", "the figure drops")

    configure()
    expect.gone("dibs-lending", "ClusterRoleBinding")
    node = kube.get("Node", "n1")
    assert (node["status"]["capacity"], node["status"]["allocatable"]) == (before, before)
    assert names.LENDING not in node["metadata"].get("annotations", {})
    assert (kube.get("ClusterRole", "dibs-lending"), kube.audit.evicted()) == (None, {})


@pytest.mark.values(*only("Eviction"))
def test_eviction_alone_takes_back_what_something_else_advertises(kube, expect):
    kube.add_node("n1", LENDS, resources={CPU: 2000, MEMORY: "1Gi"})
    expect.reserve("r", WHOLE)
    expect.start(borrower("b"))
    expect.join(owner("o", WHOLE))
    expect.gone("b")
    assert allocatable(kube)[CPU] == "2k"


@pytest.mark.slow
def test_resources_alone_caps_every_borrower_whoever_places_it(kube, expect, configure):
    assert capped(kube, borrower("b")) == [None]
    configure(*only("Resources"))
    until(lambda: capped(kube, borrower("b", 250)) == ["250m"], "the webhook caps it")
    mixed = borrower("b", 1500, schedulerName="other")
    mixed["spec"]["initContainers"] = [borrower("i", 100)["spec"]["containers"][0] | {"name": "init"}]
    mixed["spec"]["containers"].append({"name": "plain", "image": "unused"})
    assert capped(kube, mixed) == ["100m", "1500m", None]
    assert capped(kube, borrower("b", nodeName="n1")) == ["1"]
    assert capped(kube, pod("p", {"memory": "1Gi"})) == [None]


def test_levels_are_set_in_a_window_and_restored_also_after_the_policy_is_gone(kube, expect, configure):
    def policy(index, target, start, end):
        clock = [time.strftime("%H:%M", time.gmtime(time.time() + 3600 * hours)) for hours in (start, end)]
        fields = {"name": f"p{index}", "selector.matchLabels.app": "app", "targetQoSLevel": target}
        fields |= {"startTime": clock[0], "endTime": clock[1]}
        return ",".join(f"colocation.timePolicies[{index}].{key}={value}" for key, value in fields.items())

    def levels(**wanted):
        def found():
            notes = {name: kube.get("Pod", name)["metadata"].get("annotations", {}) for name in wanted}
            return {n: (each.get(names.LEVEL), each.get(names.ORIGINAL_LEVEL)) for n, each in notes.items()}

        until(lambda: found() == wanted, found)

    kube.add_node("n1")
    app = {"app": "app"}
    expect.reserve("r", app="nobody", template_metadata={"labels": app})
    expect.start(pod("had", {}, labels=app, annotations={names.LEVEL: "LS"}))
    expect.start(pod("other", {}))
    configure(*only("Resources"), policy(0, "LC", 2, 3), policy(1, "BE", -1, -2), policy(2, "HLS", -1, 1))
    for name in ("bare", "strays"):
        kube.create(pod(name, {}, labels=app))
    levels(had=("BE", "LS"), bare=("BE", ""), strays=("BE", ""), other=(None, None))
    expect.event("had", "PolicyActivated", "p1")
    assert names.LEVEL not in json.dumps(expect.own_pods())
    kube.kubectl("label", "pod/strays", "app-")
    levels(strays=(None, None))

    configure()
    levels(had=("LS", None), bare=(None, None))
    expect.gone("dibs-levels", "ClusterRoleBinding")
