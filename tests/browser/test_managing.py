"""Changes to bookings and to maintenance, checked against the cluster's objects."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.browser.site import ADMINISTRATOR
from tests.browser.visit import QUIET_DAY
from tests.harness.waiting import until


def test_a_team_extends_moves_and_cancels_and_a_no_changes_nothing(site, visit):
    vision = visit("vision")
    site.book("vision", "sweep", vision.at(6), hours=4, gpus=16)
    site.book("speech", "tune", vision.at(14), hours=4, gpus=16)
    vision.press("Next")
    vision.open(vision.bars("sweep"))

    vision.press("Extend")
    vision.fill(Extend_by="6h")
    vision.press("Extend booking")
    vision.hears("Not extended")
    assert site.window("vision", "sweep") == (vision.at(6), vision.at(10))

    vision.fill(Extend_by="2h")
    vision.button("Extend booking").dblclick()
    vision.hears("Extended")
    assert "06:00 to 10:00" not in vision.panel.inner_text()
    expect(vision.panel).to_contain_text("06:00 to 12:00")
    assert site.window("vision", "sweep") == (vision.at(6), vision.at(12))

    vision.press("Move")
    vision.fill(New_start=vision.at(8, QUIET_DAY + 1))
    vision.press("Move booking")
    vision.hears("Moved")
    assert site.window("vision", "sweep") == (vision.at(8, QUIET_DAY + 1), vision.at(14, QUIET_DAY + 1))
    expect(vision.bars("sweep")).to_have_accessible_name(re.compile("08:00 to 14:00"))

    vision.press("Cancel booking")
    vision.confirm("Keep it")
    assert "deletionTimestamp" not in site.booking("vision", "sweep")["metadata"]
    vision.press("Cancel booking")
    vision.confirm("Cancel booking")
    vision.hears("Cancelled")
    until(lambda: not site.booking("vision", "sweep"), "the booking is gone")
    expect(vision.bars("sweep")).to_have_count(0)


def test_a_team_repeats_a_booking_skips_a_window_and_ends_another_early(site, visit):
    speech = visit("speech")
    last = f"{speech.at(0, QUIET_DAY + 2):%Y-%m-%d}"

    speech.book(Model="H100", Start=speech.at(9), Length="8h", Repeat="Every day", Until=last, Name="daily")

    speech.hears("Booked")
    schedule = site.booking("speech", "daily")["spec"]["schedule"]
    assert schedule["cron"] == "0 9 * * *"
    assert datetime.now(ZoneInfo(schedule["timeZone"])).utcoffset() == speech.today.utcoffset()
    expect(speech.bars("daily")).to_have_count(3)

    speech.open(speech.bars("daily").first)
    speech.press("Skip this window")
    speech.confirm("Skip window")
    speech.hears("Skipped")
    expect(speech.bars("daily")).to_have_count(2)
    second = speech.at(9, QUIET_DAY + 1)
    until(lambda: site.window("speech", "daily")[0] == second, "the second window is the next")

    speech.book(Model="A100", Start=speech.at(0, day=0), Length="2d", Name="probe")
    speech.hears("Booked")
    speech.open(speech.bars("probe"))
    speech.press("End early")
    expect(speech.page.get_by_role("alertdialog")).to_contain_text("No pod runs in it now")
    speech.confirm("End now")
    speech.hears("Ended")
    assert speech.button("End early").count() == 0
    until(lambda: site.booking("speech", "probe")["status"]["phase"] == "Expired", "the booking has ended")
    expect(speech.button("Extend")).to_have_count(0)


def test_an_administrator_sees_nodes_and_plans_maintenance_after_a_preview(site, visit):
    administrator = visit(ADMINISTRATOR)
    for team, name in (("vision", "pretrain"), ("speech", "finetune"), ("search", "notebooks")):
        expect(administrator.row(team).locator(administrator.bars(name))).to_be_visible()
    administrator.press("Nodes")
    node = site.kube.get("Pod", "transcribe-0", "speech")["spec"]["nodeName"]
    expect(administrator.row(node).locator(administrator.bars("transcribe"))).to_be_visible()
    expect(administrator.row("a100-4").locator(administrator.bars("firmware"))).to_be_visible()
    squatted = administrator.page.get_by_role("group").filter(has_text="Pods outside bookings")
    expect(squatted.filter(has_text="h100-")).to_have_text([re.compile("Pods outside bookings take 8 now")])
    site.book("vision", "sweep", administrator.at(6), hours=8, gpus=16)

    administrator.press("Plan maintenance")
    administrator.fill(Nodes="h100-1, h100-2", Start=administrator.at(8), Length="2h", Name="cooling")
    administrator.press("Preview")

    administrator.hears("This would displace 1 booking")
    expect(administrator.panel.get_by_role("list", name="Affected")).to_contain_text("vision/sweepDisplaced")
    assert site.kube.get("MaintenanceWindow", "cooling") is None

    administrator.press("Confirm maintenance")
    administrator.hears("Planned")
    planned = site.kube.get("MaintenanceWindow", "cooling")["spec"]
    assert planned["nodeNames"] == ["h100-1", "h100-2"]
    assert datetime.fromisoformat(planned["schedule"]["startsAt"]) == administrator.at(8)

    administrator.row("h100-1").locator(administrator.bars("cooling")).click()
    administrator.press("Cancel maintenance")
    administrator.confirm("Cancel maintenance")
    administrator.hears("Cancelled")
    until(lambda: not site.kube.get("MaintenanceWindow", "cooling"), "the maintenance is gone")

    administrator.page.get_by_label("Team", exact=True).fill("visoin")
    administrator.page.keyboard.press("Enter")
    expect(administrator.page.get_by_text('There is no namespace "visoin"')).to_be_visible()
