"""What a user does on the page. Things are found by their roles and labels, as a screen reader finds them."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

# Half an hour off the hour, and with no day of 23 or 25 hours.
ZONE = ZoneInfo("Asia/Kolkata")
# By then the lab's week has only its recurring bookings, which leave the H100s alone.
QUIET_DAY = 9
REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) => console.error("CSP:", event.violatedDirective))
"""


class Visit:
    """`faults` has each error of the page, breach of its content policy, and request to another origin."""

    def __init__(self, context, address):
        self.page, self.faults = context.new_page(), []
        self._origin = address.partition("#")[0]
        self.page.add_init_script(REPORT_VIOLATIONS)
        self.page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error}"))
        self.page.on("console", self._logged)
        self.page.on("request", self._requested)
        self.page.on("response", self._answered)
        self.page.goto(address)
        self.panel = self.page.get_by_role("dialog")
        self.answer = self.panel.get_by_role("status")
        self.trouble = self.page.locator("#trouble").get_by_role("alert")
        expect(self.page.get_by_role("region", name="Timeline")).to_be_visible()
        self.today = self.first_day()

    def _logged(self, message):
        # Chromium logs each call that is refused, although the page deals with it.
        refused = message.text.startswith("Failed to load resource") and "/api/" in message.location["url"]
        if message.type == "error" and not refused:
            self.faults.append(f"console: {message.text}")

    def _requested(self, request):
        # The icons of Chromium's own date fields are data: URLs.
        if not request.url.startswith((self._origin, "data:")):
            self.faults.append(f"request to {request.url}")

    def _answered(self, response):
        if response.status == 500:
            self.faults.append(f"server error at {response.url}")

    def first_day(self):
        return datetime.fromisoformat(self.page.locator("time").get_attribute("datetime")).replace(
            tzinfo=ZONE
        )

    def at(self, hour, day=QUIET_DAY):
        """A time in the viewer's zone, on a day that is counted from the start of the visit."""
        return self.today + timedelta(days=day, hours=hour)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, *names):
        for name in names:
            self.button(name).click()

    def confirm(self, name):
        self.page.get_by_role("alertdialog").get_by_role("button", name=name).click()

    def row(self, name):
        return self.page.get_by_role("group", name=name, exact=True)

    def free(self, model):
        return self.row(model).get_by_role("img", name="free")

    def bars(self, name):
        return self.page.get_by_role("button", name=re.compile(f"^{name},"))

    def open(self, bar):
        bar.click()
        expect(self.panel.get_by_role("region", name="Use now")).to_be_visible()

    def field(self, label):
        return self.panel.get_by_label(label, exact=True)

    def fill(self, **typed):
        for label, value in typed.items():
            field = self.field(label.replace("_", " "))
            if label in ("Model", "Repeat"):
                field.select_option(label=value)
            else:
                field.fill(f"{value:%Y-%m-%dT%H:%M}" if isinstance(value, datetime) else str(value))

    def book(self, **typed):
        self.press("New booking")
        self.fill(**typed)
        self.press("Book")

    def hears(self, heading):
        __tracebackhide__ = True
        expect(self.answer.get_by_role("heading")).to_have_text(heading)

    def drag(self, row, start, end):
        """Between two parts of the row's width, each from 0 to 1."""
        track = self.row(row).locator(".track")
        track.hover()
        box, mouse = track.bounding_box(), self.page.mouse
        y = box["y"] + box["height"] / 2
        mouse.move(box["x"] + start * box["width"], y)
        mouse.down()
        mouse.move(box["x"] + end * box["width"], y, steps=3)
        mouse.up()
