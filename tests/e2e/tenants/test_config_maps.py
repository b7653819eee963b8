"""The ConfigMaps of the calendar and the accounts come back after an administrator has deleted them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dibs.cluster import accounting
from dibs.sandbox import bundled
from tests.harness.accounting import SYSTEM, await_rates, stored
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

CALENDAR = "ConfigMap", "dibs-calendar", "kube-public"


def test_the_accounts_come_back_and_outlast_a_restart(kube, teams, terminal):
    day = datetime.now(UTC).date() - timedelta(days=3)
    name, row = accounting.name_of(day), ["restored", "restored", GPU, 3600, 0]
    history = {accounting.ENTRY: json.dumps({"day": str(day), "totals": [row]})}
    kube.operator.stop()
    kube.create({"kind": "ConfigMap", "metadata": {"name": name, "namespace": SYSTEM}, "data": history})
    kube.operator.start()
    teams.set_up(1, "restored")
    teams.book("restored", "now", 8, soon(0), 600)
    await_rates(kube, "restored", **{GPU: (8, 0)})
    before = stored(kube)["data"]

    kube.kubectl("delete", "configmap", "-n", SYSTEM, name, accounting.PRESENT)
    assert until(lambda: stored(kube), "the present record is back")["data"] == before
    assert until(lambda: kube.get("ConfigMap", name, SYSTEM), "the day is back")["data"] == history
    kube.operator.stop()
    kube.operator.start()
    assert stored(kube)["data"] == before

    def reserved_hours():
        totals = json.loads(terminal.out("dibs report --queue restored -o json"))["totals"]
        (total,) = (row for row in totals if row["resource"] == GPU)
        return total["reservedHours"]

    until(lambda: reserved_hours() > 1, "the booking adds more to the restored hour than is rounded away")


def test_dibs_may_create_nothing_else_in_kube_public(kube):
    words = "create", "configmap", "other", "-n=kube-public", "--dry-run=server"
    refusal = kube.kubectl(*words, f"--as=system:serviceaccount:{SYSTEM}:dibs", check=False).stderr
    assert "dibs may create only the ConfigMap dibs-calendar" in refusal
    assert kube.kubectl(*words, check=False).returncode == 0


def test_the_calendar_comes_back_as_a_part_of_the_release(kube, teams, configure, tmp_path):
    def published():
        return "".join(((kube.get(*CALENDAR) or {}).get("data") or {}).values())

    teams.set_up(1, "vision")
    start = soon(3600)
    teams.book("vision", "later", 8, start, 600)
    until(lambda: str(start) in published(), "the booking is published", 30)
    kube.delete(*CALENDAR)
    until(lambda: str(start) in published(), "the calendar is back", 30)
    assert teams.run("vision", "get", "configmap", "dibs-calendar", "-n=kube-public").returncode == 0

    # Another version changes labels, over which Helm's server-side apply must not conflict with dibs.
    kube.helm("package", bundled.CHART, "--version=99.0.0", "--app-version=99.0.0", "--destination", tmp_path)
    kube.helm("upgrade", "dibs", tmp_path / "dibs-99.0.0.tgz", "-n", SYSTEM, "--reuse-values")
    assert kube.get(*CALENDAR)["metadata"]["labels"]["app.kubernetes.io/version"] == "99.0.0"
    assert str(start) in published()
    configure()  # Back to the chart's own version.
