import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.site import Site
from tests.browser.visit import ZONE, Visit

PATIENCE_MS = 30_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder's tests, as Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lab"))
    yield site
    site.stop()


@pytest.fixture
def site(browser, no_cluster, shared_site):
    shared_site.start()
    yield shared_site
    try:
        shared_site.clean()
    except BaseException:
        shared_site.stop()  # The next test gets a new cluster rather than a dirty one.
        raise


@pytest.fixture
def browse(browser):
    """Opens an address in a new window. The test fails if its page has had any fault."""
    contexts, visits = [], []

    def opened(address, width=1400):
        viewport = {"width": width, "height": 900}
        contexts.append(browser.new_context(viewport=viewport, timezone_id=ZONE.key, locale="en-GB"))
        contexts[-1].set_default_timeout(PATIENCE_MS)
        visits.append(Visit(contexts[-1], address))
        return visits[-1]

    yield opened
    for context in contexts:
        context.close()
    assert [fault for visit in visits for fault in visit.faults] == []


@pytest.fixture
def visit(site, browse):
    """Opens the page as the user of this context."""
    return lambda user, **window: browse(site.address(user), **window)
