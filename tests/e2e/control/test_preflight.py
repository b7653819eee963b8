"""The operator's checks of the cluster, run here against the real API server."""

import asyncio

import pytest

from dibs.cluster import credentials
from dibs.cluster.client import Client
from dibs.cluster.installation import Installation
from dibs.control.preflight import Checks
from dibs.control.settings import Settings
from dibs.scheduling import backoff
from tests.harness.expect import HOLDS
from tests.harness.proxy import Proxy
from tests.harness.waiting import until
from tests.harness.webhooks import deny, patch, webhook


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(backoff, "delay", lambda *_: 0.01)


def outcomes(kube, server=None):
    """Of the checks of the CRD, of pods and of the webhook."""

    async def run():
        configuration = await credentials.load(kubeconfig=str(kube.sandbox.kubeconfig))
        configuration.host = server or configuration.host
        client = Client(configuration)
        checks = Checks(client, Installation().blank_cache(), Settings())
        try:
            return tuple(await asyncio.gather(checks.crd(), checks.pods(), checks.webhook()))
        finally:
            await client.close()

    return asyncio.run(run())


def role(request):
    return request["object"]["metadata"].get("labels", {}).get("dibs.dev/role")


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("ResourceQuota", {"hard": {"requests.cpu": "0"}}, "exceeded quota"),
        ("LimitRange", {"limits": [{"type": "Pod", "min": {"cpu": "100m"}}]}, None),
        ("LimitRange", {"limits": [{"type": "Container", "default": {"cpu": "100m"}}]}, None),
    ],
)
def test_a_limit_on_size_fails_no_check(kube, kind, spec, words):
    kube.create(
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "x", "namespace": HOLDS}, "spec": spec}
    )
    if words:
        until(lambda: kube.get(kind, "x", HOLDS)["status"].get("used"), "the quota is in force")
    until(lambda: outcomes(kube) == ("", "", ""), lambda: outcomes(kube))


@pytest.mark.parametrize(("refused", "code"), [("ask", 403), ("hold", 429), ("bridge", 500)])
def test_a_refused_pod_fails_that_check_and_never_the_webhooks(kube, refused, code):
    with webhook(kube, lambda request: deny("not here", code) if role(request) == refused else None):
        crd, pods, reached = outcomes(kube)
    assert f" {refused}, so nothing can be reserved" in pods and "not here" in pods
    assert (crd, reached) == ("", None if refused == "ask" else "")


def test_requests_that_admission_changes_fail_the_check(kube):
    less = patch({"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "0"})
    with webhook(kube, lambda _: less, mutating=True):
        assert "Admission changed the hold" in outcomes(kube)[1]


def test_a_server_in_trouble_decides_no_check(kube):
    with Proxy(kube.control_plane) as proxy:
        proxy.always(lambda call: True, 503)
        assert outcomes(kube, proxy.url) == (None, None, None)
