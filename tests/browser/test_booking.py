"""Booking on the page, as teams that have only a Role."""

import re

import yaml
from playwright.sync_api import expect

from dibs.sandbox.lab.cluster import GPU, MODEL_LABEL
from tests.browser.visit import QUIET_DAY
from tests.builders import pod, workload
from tests.harness.expect import condition
from tests.harness.waiting import until


def test_one_team_gets_a_yes_and_the_next_a_no_and_the_first_free_slot(site, visit):
    vision, speech = visit("vision"), visit("speech")

    vision.book(GPUs=16, Model="H100", Start=vision.at(9), Length="8h", Name=" Sweep ")
    expect(vision.field("Nodes")).to_have_accessible_description(re.compile("No node has room for 16. Split"))
    vision.fill(Nodes=2)
    vision.press("Book")

    vision.hears("Booked")
    assert site.window("vision", "sweep") == (vision.at(9), vision.at(17))
    stored = site.booking("vision", "sweep")
    (task,) = stored["spec"]["tasks"]
    assert (task["replicas"], task["template"]["spec"]["nodeSelector"]) == (2, {MODEL_LABEL: "H100"})
    expect(vision.panel.get_by_role("region", name="For your pods")).to_contain_text(
        "dibs.dev/booking: sweep"
    )
    manifest = vision.panel.get_by_role("region", name="YAML for GitOps").locator("pre").inner_text()
    assert yaml.safe_load(manifest)["spec"] == stored["spec"]
    site.kube.kubectl("--context=vision", "apply", "--dry-run=server", "-f-", stdin=manifest)
    expect(vision.bars("sweep")).to_have_accessible_name(re.compile("16 GPUs, H100, firm, .*09:00 to 17:00"))

    speech.book(GPUs=16, Nodes=2, Model="H100", Start=vision.at(12), Length="4h", Name="tune")

    speech.hears("Not booked")
    assert "vision" not in speech.page.content()
    until(lambda: not site.booking("speech", "tune"), "the no leaves nothing")
    speech.panel.get_by_role("button", name=re.compile("^Book the first free slot: .*17:05$")).click()
    speech.hears("Booked")
    assert site.window("speech", "tune") == (vision.at(17 + 5 / 60), vision.at(21 + 5 / 60))


def test_a_drag_fills_the_form_bad_input_is_kept_and_a_double_click_books_once(site, visit):
    vision = visit("vision")
    vision.press("Next", "Day", *["Next"] * (QUIET_DAY - 7))
    expect(vision.free("H100")).to_have_accessible_name(re.compile("^24 free[^;]*$"))

    vision.drag("H100", 10.1 / 24, 13.9 / 24)

    markup = "<img src=x onerror=alert(1)>"
    for label, bad, good, words in (("GPUs", "many", "8", "whole number"), ("Length", markup, "4h", markup)):
        field = vision.field(label)
        expect(vision.field("Length")).to_have_value("4h")
        field.fill(bad)
        vision.press("Book")
        expect(field).to_have_accessible_description(re.compile(re.escape(words)))
        expect(field).to_have_value(bad)
        expect(field).to_be_focused()
        expect(vision.panel.locator("img")).to_have_count(0)
        field.fill(good)
    assert site.new_bookings() == []

    vision.button("Book").dblclick()

    vision.hears("Booked")
    (made,) = site.new_bookings()
    assert site.window("vision", made["metadata"]["name"]) == (vision.at(10), vision.at(14))
    assert made["status"]["booked"][GPU] == "8"
    assert made["spec"]["tasks"][0]["template"]["spec"]["nodeSelector"] == {MODEL_LABEL: "H100"}


def test_a_job_is_booked_and_starts_in_its_window(site, visit):
    job = workload("Job", "align", pod("align", {GPU: 2}, namespace="speech"))
    job["spec"]["suspend"] = True
    site.kube.create(job)
    speech = visit("speech")

    speech.book(Job="align", Model="A100", Start=speech.at(0, day=0), Length="2d", Name="align")

    speech.hears("Booked")
    until(
        lambda: condition(site.booking("speech", "align"), "Started").get("status") == "True", "a start", 30
    )
    assert site.kube.get("Job", "align", "speech")["spec"]["suspend"] is False
    speech.open(speech.bars("align"))
    expect(speech.panel.get_by_role("table", name="Pods")).to_contain_text(re.compile(r"a100-\dRunning"))


def test_a_booking_needs_no_mouse_and_no_wide_window(site, visit):
    vision = visit("vision", width=380)
    keyboard = vision.page.keyboard

    def tab_to(target):
        for _ in range(30):
            if target.evaluate("element => element === document.activeElement"):
                return
            keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    def overflow():
        return vision.page.evaluate("document.documentElement.scrollWidth - innerWidth")

    assert overflow() <= 0
    tab_to(vision.button("New booking"))
    keyboard.press("Enter")
    for label, typed in (("GPUs", "2"), ("Model", "A"), ("Length", "90m"), ("Name", "keys")):
        tab_to(vision.field(label))
        keyboard.type(typed)
    assert overflow() <= 0
    keyboard.press("Enter")

    vision.hears("Booked")
    assert overflow() <= 0
    start, end = site.window("vision", "keys")
    assert (end - start).total_seconds() == 90 * 60
    made = site.booking("vision", "keys")
    assert made["status"]["booked"][GPU] == "2"
    assert made["spec"]["tasks"][0]["template"]["spec"]["nodeSelector"] == {MODEL_LABEL: "A100"}

    keyboard.press("Escape")
    expect(vision.panel).to_be_hidden()
    expect(vision.bars("keys")).to_be_visible()
    tab_to(vision.page.locator(".bar[tabindex='0']"))
    keyboard.press("Enter")
    expect(vision.panel).to_be_visible()
    assert overflow() <= 0
