"""Which devices a selector matches, and how many requests a node's devices are sure to serve."""

import random
import subprocess
import sys
from itertools import combinations

import pytest

from dibs.model import amounts
from dibs.model.devices import cel, requests
from tests.builders import claim_template, device_request, reservation
from tests.fake import nvidia
from tests.fake.cluster import FakeCluster, node
from tests.fake.nvidia import A100, GPU, H100, has
from tests.fake.simulation import Simulation

GPUS = GPU + requests.OF_CLASS
OWN = f"device.attributes['{GPU}']"
ROOT = "resource.kubernetes.io/pcieRoot"


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        (has("productName", H100), True),
        (has("productName", A100), False),
        (f"{OWN}.productName.lowerAscii().matches('^.*h100.*$')", True),
        ("device.attributes['resource.kubernetes.io']['pcieRoot'] == 'pci0000:00'", True),
        (f"cel.bind(gpu, {OWN}, gpu.type == 'gpu' && gpu.uuid.startsWith('GPU-'))", True),
        (f"{OWN}.size() == 4 && {OWN}.exists(name, name.endsWith('uid'))", True),
        (f"device.capacity['{GPU}'].memory.compareTo(quantity('80Gi')) >= 0", True),
        (f"device.capacity['{GPU}'].memory == quantity('81920Mi')", True),
        (f"device.capacity['{GPU}'].memory.isLessThan(quantity('9Gi'))", False),
        (f"{OWN}.cudaComputeCapability.isLessThan(semver('10.0.0'))", True),
        (f"{OWN}.cudaComputeCapability.isGreaterThan(semver('9.0.0-rc.1'))", True),
        (f"{OWN}.cudaComputeCapability.major() == 9", True),
        (f"{OWN}.?profile.orValue('') == ''", True),
        ("has(device.attributes['other.example.com'].model)", False),
        ("'other.example.com' in device.attributes && device.attributes['other.example.com'].fast", False),
        (f"{OWN}.profile == '1g.5gb'", None),
        (f"{OWN}.cudaComputeCapability.isLessThan(semver('ten'))", None),
        (f"{OWN}.cudaComputeCapability.isLessThan(quantity('1'))", None),
        (f"{OWN}.type", None),
        ("isURL(device.driver)", None),
    ],
)
def test_a_selector_is_evaluated_as_by_kube_scheduler_or_not_at_all(expression, verdict):
    assert cel.selects([expression], GPU, cel.traits_of(nvidia.gpu("n1", 0), GPU)) is verdict


def test_each_of_nvidias_classes_counts_only_its_own_devices():
    cluster = FakeCluster(node(), *nvidia.slices("n1"), *nvidia.classes())
    counts = {name: value // amounts.ONE for name, value in cluster.cache.nodes["n1"].by_dra.items()}
    assert {name: count for name, count in counts.items() if not name.startswith("deviceclass.")} == {
        GPUS: 8,
        "nvidia.com/gpu": 8,
        f"compute-domain-daemon.nvidia.com{requests.OF_CLASS}": 1,
        f"compute-domain-default-channel.nvidia.com{requests.OF_CLASS}": 1,
    }
    cluster.add(nvidia.device_class(GPU, has("uuid", "GPU-n1-3"), "false"))
    assert cluster.cache.nodes["n1"].by_dra[GPUS] == 2 * amounts.ONE  # It fails on the other driver's.


def test_more_nodes_of_one_kind_cost_no_more_evaluations():
    cluster = FakeCluster(*nvidia.classes(), node(), *nvidia.slices("n1"))
    evaluations = cel._verdict.cache_info().misses
    cluster.add(node("n2"), *nvidia.slices("n2"))
    assert cluster.cache.nodes["n2"].by_dra[GPUS] == 8 * amounts.ONE
    assert cel._verdict.cache_info().misses == evaluations


def test_the_runtime_is_not_loaded_before_a_selector_needs_it():
    check = "import sys, dibs.model; sys.exit('cel_expr_python' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_request_by_the_name_of_a_class_fails_with_what_to_write_instead():
    cluster = Simulation(node(), *nvidia.classes(), *nvidia.slices("n1"), reservation("r", {GPUS: 2}))
    cluster.settle()
    assert cluster.phase()[:2] == ("Failed", "InvalidSpec")
    assert f"ResourceClaimTemplate for the class {GPU} under resourceClaims" in cluster.message()


def can_be_starved(claims, free):
    """Whether some order of the claims, and some choice of devices for each, leaves one without."""
    for place, choices in enumerate(claims):
        possible = [devices for devices in choices if devices <= free]
        rest = claims[:place] + claims[place + 1 :]
        if not possible or any(can_be_starved(rest, free - devices) for devices in possible):
            return True
    return False


def test_claims_that_fit_get_their_devices_whichever_kube_scheduler_picks():
    chance, verdicts = random.Random(1), []
    for _ in range(300):
        products = chance.choices([H100, A100], k=6)
        cluster = FakeCluster(node(), nvidia.classes()[0], *nvidia.slices("n1", products))
        claims, shapes = [], []
        for name in "abc"[: chance.randint(2, 3)]:
            count, product, tied = (
                chance.randint(1, 3),
                chance.choice([H100, A100, ""]),
                chance.random() < 0.3,
            )
            request = device_request(count, *[has("productName", product)] * bool(product), device_class=GPU)
            cluster.add(claim_template(name, request, constraints=[{"matchAttribute": ROOT}] * tied))
            shapes.append(
                requests.by_selection(cluster.cache.devices.templates[f"default/{name}"].spec.groups)
            )
            suiting = [number for number in range(6) if product in ("", products[number])]
            choices = map(set, combinations(suiting, count))
            claims.append([some for some in choices if not tied or len({n // 4 for n in some}) == 1])
        fits = bool(cluster.cache.nodes["n1"].stock.how_many({}, amounts.total(shapes), 1))
        verdicts.append((fits, can_be_starved(claims, set(range(6)))))
    assert (True, True) not in verdicts
    assert verdicts.count((True, False)) > 10 * verdicts.count((False, False))
