"""A team with only a Role reads its own limits and usage, and nobody else's."""

import json

import pytest

from dibs.api import names
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow


def test_a_team_reports_on_itself_and_can_neither_read_anothers_standing_nor_forge_its_own(
    kube, teams, terminal, tmp_path
):
    """No other test has these teams, as the accounts outlast a test."""
    kube.add_node("n1", {names.GPU_MODEL_LABEL: "H100"}, resources={GPU: 8})
    teams.set_up(0, "reader", "rival", limit=8)
    kube.kubectl("create", "serviceaccount", "member", "-n=reader")
    kube.kubectl(
        "create", "rolebinding", "member", "-n=reader", "--clusterrole=edit", "--serviceaccount=reader:member"
    )
    token = kube.kubectl("create", "token", "member", "-n=reader").stdout.strip()
    kube.control_plane.write_kubeconfig(config := tmp_path / "reader", token)
    terminal.out(f"kubectl --kubeconfig {config} config set-context --current --namespace=reader")
    teams.book("reader", "now", 4, soon(0), 600, each=4)
    teams.book("rival", "now", 2, soon(0), 600, each=2)

    def has_usage(team):
        return "H100" in (kube.get("Standing", "dibs", team) or {}).get("usage", {}).get("records", "")

    until(lambda: has_usage("reader") and has_usage("rival"), "both teams' usage is published")
    printed = terminal.out(f"dibs report -o json --kubeconfig {config}")
    report = json.loads(printed)
    assert report["limits"]["reader"]["amounts"] == [
        {"queue": "reader", "resource": GPU, "limit": "8", "admitted": "4"}
    ]
    (row,) = (row for row in report["models"]["totals"] if row["resource"] == GPU)
    assert (row["namespace"], row["model"], row["reservedHours"] > 0) == ("reader", "H100", True)
    assert "rival" not in printed

    refusal = terminal.error(f"dibs report -n rival --kubeconfig {config}")
    assert 'you may not get standings in namespace "rival"' in refusal
    for words in ("get standings -A", "delete standing dibs", "annotate standing dibs forged=yes"):
        assert "Forbidden" in teams.run("reader", *words.split()).stderr
