from dibs.model import pods
from dibs.model.routed_pods import RoutedPods
from tests.builders import pod
from tests.fake.cluster import FakeCluster


def test_the_tries_to_create_one_pod_count_once_against_other_pods():
    routed = RoutedPods(FakeCluster().cache)
    for attempt, name in enumerate(["web-0", "web-0", "web-1", "web-0"]):
        routed.add(str(attempt), "r", pods.parse(pod(name, {"cpu": 1})), now=0)
    ahead = routed.ahead_of(pods.parse(pod("other", {"cpu": 1})), "r", now=1)
    assert sorted(each.name for each in ahead) == ["web-0", "web-1"]
