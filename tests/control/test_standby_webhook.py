"""The webhook of a replica that has never led."""

import asyncio
from unittest.mock import MagicMock

import pytest

from dibs.control.webhook import router
from tests.builders import pod, reservation
from tests.fake.bookings import GPU, HOUR, Teams, book
from tests.fake.cluster import START, FakeCluster
from tests.fake.simulation import SETTINGS


@pytest.mark.parametrize(("hours", "routed"), [(0, False), (3, True)])
def test_an_owner_may_exceed_its_reservation_once_the_nodes_window_has_passed(monkeypatch, hours, routed):
    teams = Teams(nodes=1)
    # START is at 08:00.
    daily = book("daily", 6, 1, 1, each=6)
    daily["spec"]["schedule"] = {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "1h"}
    assert teams.ask(daily) == ("True", "Confirmed")
    teams.add(reservation("r", {GPU: 2}, allocateOnce=False, ttl="10h"))
    teams.settle()
    standby = FakeCluster(*teams.objects.values())
    monkeypatch.setattr(router.time, "time", lambda: START + hours * HOUR)

    webhook = router.Router(None, standby.cache, SETTINGS, lambda: "", MagicMock())
    patch = asyncio.run(webhook.admit(pod("owner", {GPU: 4}, labels={"app": "app"}), False, []))

    assert teams.phase() == ("Available", "Available", "n1")
    assert (patch.get("spec", {}).get("schedulerName") == "dibs") is routed
