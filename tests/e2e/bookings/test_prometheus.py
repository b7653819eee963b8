"""The chart's alerts and dashboard, in a real Prometheus that scrapes the operator."""

import json

import pytest
import urllib3

from dibs.sandbox import bundled, programs
from dibs.sandbox.processes import Process, ProcessGroup, free_port
from tests.builders import pod
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

VERSION = "2.34.0"


@pytest.fixture
def prometheus(kube, tmp_path):
    """A function from a query to its series."""
    program = (
        programs.provide(f"prometheus-{VERSION}", [f"prometheus=={VERSION}"], "Prometheus") / "prometheus"
    )
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(bundled.CHART / "files/alerts.yaml")],
        "scrape_configs": [{"job_name": "dibs", "static_configs": [{"targets": [kube.operator.address]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address, group = f"127.0.0.1:{free_port()}", ProcessGroup(tmp_path)

    def get(path, **fields):
        return urllib3.request("GET", f"http://{address}{path}", fields=fields, retries=False, timeout=5)

    def ready():
        try:
            return get("/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def query(text):
        reply = get("/api/v1/query", query=text).json()
        assert reply["status"] == "success", (text, reply)
        return reply["data"]["result"]

    try:
        Process(group, "prometheus", [program, f"--web.listen-address={address}"], ready).start()
        yield query
    finally:
        group.close()


def test_a_lost_node_raises_the_alert_and_the_dashboard_shows_the_team(kube, teams, prometheus):
    teams.set_up(2, "vision")
    teams.book("vision", "now", 8, soon(0), 600, allocateOnce=False)
    teams.answer("vision", "now", "Available", "Ready")
    teams.book("vision", "later", 16, soon(3600), 600)
    kube.patch("Node", "n2", {"spec": {"unschedulable": True}})

    lost = 'ALERTS{alertname="DibsBookingNoLongerFits", alertstate="firing", name="later"}'
    (alert,) = until(lambda: prometheus(lost), "the alert fires")
    assert {"queue": "vision", "namespace": "vision", "kind": "Booking"}.items() <= alert["metric"].items()

    panels = json.loads((bundled.CHART / "files/dashboard.json").read_text())["panels"]
    for target in (each for panel in panels for each in panel["targets"]):
        # With a finer step, so that a subquery has a sample within seconds.
        text = (
            target["expr"]
            .replace("$resource", GPU)
            .replace("$__rate_interval", "1m")
            .replace("1d:1m", "1m:1s")
        )
        prometheus(text)
        if "namespace" in text:
            found = until(lambda text=text: prometheus(text), f"{text} has a series")
            assert {each["metric"]["namespace"] for each in found} == {"vision"}
    kube.patch("Node", "n2", {"spec": {"unschedulable": None}})
    until(lambda: not prometheus(lost), "the alert ends")

    kube.create(pod("bare", {GPU: 1}))
    waits = 'ALERTS{alertname="DibsBookingWaitsForPods", alertstate="firing", name="later"}'
    until(lambda: prometheus(waits), "the alert on pods fires")
