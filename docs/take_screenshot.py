"""Run `dibs sandbox --ui`, and save its calendar as docs/calendar.png. `./dev screenshot` runs this."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PICTURE = Path(__file__).with_name("calendar.png")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@contextmanager
def sandbox() -> Iterator[str]:
    """Yields the address of the administrator's page."""
    command = [sys.executable, "-m", "dibs", "sandbox", "--ui", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            addresses = (line.split()[-1] for line in process.stdout or () if "http://" in line)
            yield next(addresses, "") or sys.exit("The sandbox has not started.")
        finally:
            process.terminate()


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("Install chromium.")
    with sandbox() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1400, "height": 724}, locale="en-GB")
        page.goto(address)
        page.get_by_role("button", name=re.compile("^pretrain,")).click()
        expect(page.get_by_role("table", name="Pods")).to_be_visible(timeout=30_000)
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
