"""`dibs ui-server`, as the chart runs it behind a login proxy."""

import base64
import os
import subprocess
import sys

import pytest
import yaml

from dibs.model.custom_resource import instant
from tests.builders import pod
from tests.harness.booking_teams import soon
from tests.harness.page_server import Caller
from tests.harness.waiting import until

pytestmark = pytest.mark.slow
HOUR = 3600


@pytest.fixture
def nobody(kube, tmp_path):
    """A caller with no token. The server's KUBECONFIG is the administrator's, which it must not use."""
    cluster = yaml.safe_load(kube.sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]
    if not (authority := cluster.get("certificate-authority")):
        (authority := tmp_path / "ca.crt").write_bytes(
            base64.b64decode(cluster["certificate-authority-data"])
        )
    flags = ["--port=0", f"--server={cluster['server']}", f"--certificate-authority={authority}"]
    words = [sys.executable, "-m", "dibs", "ui-server", "--public-url=https://tools.example/dibs", *flags]
    environment = {**os.environ, "KUBECONFIG": str(kube.sandbox.kubeconfig)}
    with subprocess.Popen(words, env=environment, text=True, stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline().split()[-1])
            yield Caller(port, {"Host": "tools.example", "X-Dibs-Token": ""}, "/dibs")
        finally:
            server.terminate()
    assert server.returncode == 0


def token_of(kube, namespace, account, *binding):
    kube.kubectl("-n", namespace, "create", "serviceaccount", account)
    kube.kubectl("-n", namespace, "create", *binding, f"--serviceaccount={namespace}:{account}")
    return kube.kubectl("-n", namespace, "create", "token", account).stdout.strip()


def test_each_request_acts_with_its_own_token_and_with_nothing_else(kube, teams, nobody):
    teams.set_up(2, "red", "blue")
    member = "member", "rolebinding", "member", "--clusterrole=edit"
    red = nobody.having({"Authorization": f"Bearer {token_of(kube, 'red', *member)}"})
    blue = nobody.having({"X-Forwarded-Access-Token": token_of(kube, "blue", *member)})
    start = soon(HOUR)
    period = {"from": instant(start - 2 * HOUR), "to": instant(start + 2 * HOUR)}
    teams.book("red", "train", 8, start, HOUR)

    assert nobody.get("api/calendar", namespace="red", **period).status == 401
    assert nobody.having({"Authorization": "Bearer wrong"}).get("api/session").status == 401
    until(lambda: blue.read("api/session")["namespaces"] == ["blue"], "the role is in force")
    assert red.read("api/session")["user"] == "system:serviceaccount:red:member"

    form = {"name": "tune", "gpus": "8", "start": instant(start), "length": "1h", "timeZone": "UTC"}
    assert blue.post("api/book", namespace="red", **form).status == 403
    with blue.changes("blue") as lines:
        until(lambda: next(lines) == {"changed": False}, "all is quiet")
        assert blue.post("api/book", namespace="blue", **form).json["answer"] == "yes"
        assert next(lines) == {"changed": True}
    for caller, team, name in ((red, "red", "train"), (blue, "blue", "tune")):
        seen = caller.read("api/calendar", namespace=team, **period)
        assert [(w["name"], w["amount"], w["state"]) for w in seen["windows"]] == [(name, 8, "firm")]
        assert seen["may"] == {"book": True, "edit": True, "cancel": True}
    teams.submit("red", "trainer")
    detail = red.read("api/booking", namespace="red", name="train", timeZone="Asia/Tokyo")
    assert detail["amounts"] == {"booked": 8, "used": 0, "lent": 0, "idle": 0}
    assert detail["pods"] == [{"name": "trainer", "node": "", "phase": "Pending", "notice": ""}]
    assert any(line.startswith("Window:") and line.endswith("JST") for line in detail["why"])

    refused = blue.get("api/booking", namespace="red", name="train")
    assert (refused.status, 'cannot get resource "bookings"' in refused.json["error"]) == (403, True)
    assert blue.get("api/calendar", namespace="red", **period).status == 403
    assert blue.get("api/nodes", **period).status == 403
    plan = {"name": "fans", "nodes": ["n1"], "start": instant(start), "length": "1h"}
    assert blue.post("api/maintenance", **plan, dryRun=False).status == 403
    assert not kube.list("MaintenanceWindow")


def test_an_administrator_sees_nodes_and_plans_maintenance(kube, teams, nobody):
    teams.set_up(2, "red")
    token = token_of(kube, "red", "chief", "clusterrolebinding", "chief", "--clusterrole=cluster-admin")
    chief, start = nobody.having({"Authorization": f"Bearer {token}"}), soon(HOUR)
    period = {"from": instant(start), "to": instant(start + HOUR)}
    teams.book("red", "train", 8, start, HOUR)

    def nodes(key):
        listed = chief.read("api/nodes", **period)["nodes"]
        return {node["name"]: [each["name"] for each in node[key]] for node in listed if node[key]}

    [(first, _)] = nodes("windows").items()
    plan = {"name": "fans", "nodes": [first], "start": instant(start), "length": "1h"}
    assert chief.post("api/maintenance", **plan | {"nodes": ["n9"]}, dryRun=True).json["field"] == "nodes"
    both = chief.post("api/maintenance", **plan | {"nodes": ["n1", "n2"]}, dryRun=True).json
    assert [(each["name"], each["outcome"]) for each in both["affected"]] == [("train", "displaced")]
    assert nodes("maintenance") == {}

    made = chief.post("api/maintenance", **plan, dryRun=False).json
    assert [(each["name"], each["outcome"]) for each in made["affected"]] == [("train", "moves")]
    assert chief.post("api/maintenance", **plan, dryRun=False).status == 200
    assert chief.post("api/maintenance", **plan | {"length": "2h"}, dryRun=False).json["field"] == "name"
    assert (nodes("maintenance"), first in nodes("windows")) == ({first: ["fans"]}, False)
    assert chief.read("api/booking", namespace="red", name="train")["state"] == "firm"

    token = token_of(kube, "red", "viewer", "rolebinding", "viewer", "--clusterrole=view")
    member = nobody.having({"Authorization": f"Bearer {token}"})

    def down():
        listed = member.get("api/calendar", namespace="red", **period).json.get("maintenance", ())
        return [(each["name"], each["nodes"], each["amount"]) for each in listed]

    until(lambda: down() == [("", [], 8)], "a team sees how much is down, and no name")

    chief.post("api/cancel-maintenance", name="fans", uid="that of an earlier one")
    [planned] = chief.read("api/calendar", namespace="", **period)["maintenance"]
    assert chief.post("api/cancel-maintenance", name="fans", uid=planned["uid"]).status == 200
    assert nodes("maintenance") == {}

    [second] = nodes("windows")
    kube.create(pod("stays", {"nvidia.com/gpu": 8}, nodeName=first))
    for dry_run in (True, False):
        told = chief.post("api/maintenance", **plan | {"nodes": [second]}, dryRun=dry_run).json
        assert [(each["name"], each["outcome"]) for each in told["affected"]] == [("train", "tentative")]
