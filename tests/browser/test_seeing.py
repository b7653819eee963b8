"""What each user sees, and what the page says when it cannot see."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from dibs.cluster.accounting import name_of
from dibs.sandbox.lab.cluster import add_user
from dibs.sandbox.operator_process import NAMESPACE
from tests.browser.site import ADMINISTRATOR
from tests.browser.visit import QUIET_DAY
from tests.harness.proxy import DROP, Proxy

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def stored_hours(kube, team, model):
    """A day of the lab's past, and the GPU-hours that its record has as reserved."""
    past = datetime.now(UTC).date() - timedelta(days=3)
    record = json.loads(kube.get("ConfigMap", name_of(past), NAMESPACE)["data"]["record.json"])
    (seconds,) = (row[3] for row in record["totals_by_model"][model] if row[1] == team)
    return past, seconds // 3600


def test_the_timeline_follows_the_cluster_by_day_week_and_month_in_the_viewers_zone(site, visit):
    vision = visit("vision")
    expect(vision.bars("pretrain")).to_have_accessible_name(re.compile("vision, 16 GPUs, H100, firm"))
    expect(vision.row("Maintenance").get_by_role("button")).to_have_accessible_name(re.compile("16 GPUs"))
    # The lab has it at 09:00 UTC.
    expect(vision.bars("course").first).to_have_accessible_name(re.compile("14:30 to 22:30, repeats"))
    vision.press("Next")
    expect(vision.bars("course")).to_have_count(5)

    vision.press("Day", *["Next"] * (QUIET_DAY - 7))
    expect(vision.page.locator("time")).to_have_attribute("datetime", f"{vision.at(0):%Y-%m-%d}")
    free = vision.free("H100")
    expect(free).to_have_accessible_name(re.compile(r"^24 free \(16 firm\), [^;]*$"))

    site.book("vision", "sweep", vision.at(6), hours=12)

    sweep = vision.bars("sweep")
    expect(sweep).to_have_accessible_name(re.compile("8 GPUs, H100, firm, .*06:00 to 18:00$"))
    expect(free).to_have_accessible_name(re.compile(r"; 16 free \(8 firm\), [^;]* to 18:00;"))
    bar, track = sweep.bounding_box(), vision.row("vision").locator(".track").bounding_box()
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx(6 / 24, abs=0.01)
    assert bar["width"] / track["width"] == pytest.approx(12 / 24, abs=0.01)

    vision.press("Today", "Month")
    expect(vision.bars("pretrain")).to_be_visible()
    expect(sweep).to_be_visible()
    site.kube.delete("Booking", "sweep", "vision")
    expect(sweep).to_have_count(0)


def test_a_team_sees_another_only_while_that_ones_queue_shows_its_holders(site, visit):
    vision, speech = visit("vision"), visit("speech")
    expect(speech.bars("evaluate")).to_have_accessible_name(re.compile("speech, 16 GPUs, H100, tentative"))
    for page, other in ((vision, "speech"), (speech, "vision")):
        assert other not in page.page.content()
        expect(page.button("Nodes")).to_have_count(0)
        expect(page.button("Plan maintenance")).to_have_count(0)

    site.kube.patch("ReservationQueue", "speech", {"spec": {"showHolders": True}})
    try:
        vision.bars("finetune").click()
        expect(vision.panel).to_contain_text("This slot is another team's")
        expect(vision.button("Cancel booking")).to_have_count(0)
        expect(vision.row("search")).to_have_count(0)
    finally:
        site.kube.patch("ReservationQueue", "speech", {"spec": {"showHolders": False}})
    expect(vision.row("speech")).to_have_count(0)

    speech.page.get_by_label("Team", exact=True).fill("vision")
    speech.page.keyboard.press("Enter")
    expect(speech.trouble).to_contain_text("This cannot be shown")
    assert "pretrain" not in speech.page.content()


def test_a_booking_shows_its_pods_its_use_and_why_it_waits(site, visit):
    vision, speech = visit("vision"), visit("speech")

    vision.open(vision.bars("pretrain"))
    expect(vision.panel.get_by_role("region", name="Use now")).to_contain_text("Used12Lent2Idle2")
    pods = vision.panel.get_by_role("table", name="Pods")
    expect(pods.get_by_role("rowheader")).to_have_text(["pretrain-0", "pretrain-1"])
    node = site.kube.get("Pod", "pretrain-0", "vision")["spec"]["nodeName"]
    expect(pods.get_by_role("row", name="pretrain-0")).to_contain_text(f"{node}Running")

    for action, fate in (("End early", "are evicted now"), ("Cancel booking", "go on, without protection")):
        vision.press(action)
        expect(vision.page.get_by_role("alertdialog")).to_contain_text(f"The pods that run in it (2) {fate}")
        vision.confirm("Keep it")

    site.kube.patch("Booking", "pretrain", {"metadata": {"annotations": {"note": MARKUP}}}, "vision")
    expect(vision.panel.get_by_role("region", name="YAML for GitOps")).to_contain_text(MARKUP)
    expect(vision.panel.locator("img")).to_have_count(0)

    speech.open(speech.bars("evaluate"))
    expect(speech.panel.get_by_role("region", name="Why")).to_contain_text("pods that dibs may not evict")
    expect(speech.panel.get_by_role("button", name="Move to the first firm slot")).to_be_visible()
    assert "benchmark" not in speech.page.content()
    speech.open(speech.bars("finetune"))
    expect(speech.panel.get_by_role("region", name="Why")).to_contain_text("dibs starts Job finetune at")


def test_a_team_knows_its_own_standing_and_an_administrator_that_of_all(site, visit):
    vision, administrator = visit("vision"), visit(ADMINISTRATOR)
    vision.press("Usage")
    limits = vision.page.get_by_role("table", name="Limits of vision")
    expect(limits.get_by_role("row", name="nvidia.com/gpu").get_by_role("cell").first).to_have_text("32")
    expect(limits.get_by_role("row", name="Longest booking")).to_contain_text("7d")
    chart = vision.page.get_by_role("img", name="GPU-hours by day, H100")
    expect(chart).to_have_accessible_name(re.compile(r": [1-9][\d,]{2,} reserved"))
    assert "speech" not in vision.page.content()

    dates = re.compile(r"^GPU-hours by day, \d+ \w+ to \d+ \w+ \(UTC\)$")
    expect(vision.page.get_by_role("heading", name=dates)).to_be_visible()

    vision.page.get_by_text("Show as a table").click()
    day, reserved = stored_hours(site.kube, "vision", "H100")
    row = vision.page.get_by_role("row", name=f"{day} H100")
    expect(row.get_by_role("cell").nth(1)).to_have_text(str(reserved))

    administrator.press("Usage")
    teams = administrator.page.get_by_role("table", name="All teams").get_by_role("rowheader")
    expect(teams).to_have_text(["search", "speech", "vision"])
    same = administrator.page.get_by_role("region", name="vision", exact=True)
    expect(same.get_by_role("img", name="GPU-hours by day, H100")).to_be_visible()


def test_a_viewer_is_offered_no_change(site, visit):
    add_user(site.kube.sandbox, "intern", namespace="vision", role="view")
    intern = visit("intern")

    intern.drag("H100", 0.5, 0.6)
    expect(intern.panel).to_be_hidden()
    intern.open(intern.bars("ablation"))

    for name in ("New booking", "Extend", "Move", "Cancel booking"):
        expect(intern.button(name)).to_have_count(0)


def test_a_lost_cluster_login_or_server_is_shown_and_the_calendar_stays(site, browse, tmp_path):
    plane, kubeconfig = site.kube.sandbox.control_plane, tmp_path / "proxied"
    with Proxy(plane, https=True) as proxy:
        plane.write_kubeconfig(kubeconfig, plane.token, proxy.url)
        with site.serving(ADMINISTRATOR, kubeconfig) as (address, server):
            user = browse(address)
            for fault, words in ((DROP, "The connection is lost"), (401, "Your login has expired")):
                proxy.always(lambda call: True, fault)
                proxy.cut()
                expect(user.trouble).to_contain_text(words)
                expect(user.bars("pretrain")).to_be_visible()
                proxy.release()
                expect(user.trouble).to_be_hidden()

            server.kill()

            expect(user.trouble).to_contain_text("The server does not answer")
            expect(user.bars("pretrain")).to_be_visible()
            user.press("Next")
            expect(user.page.get_by_text("Nothing could be read")).to_be_visible()
