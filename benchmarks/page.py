"""How long Chromium takes to draw the page of `dibs ui`, with a week full of bookings.

The page's files and its content policy are the real ones. The replies are made beforehand, so that no time
of the server's is counted.
"""

import asyncio
import random
import shutil
from datetime import UTC, datetime, timedelta
from statistics import median

import orjson
from aiohttp import web

from benchmarks.cluster import Invalid
from benchmarks.figures import Figure, Result
from dibs.api import Json
from dibs.cli.ui import app, guards, serving

TEAMS = [f"team-{n}" for n in range(20)]
MODELS = ["A100", "H100", "L4"]
WEEK_HOURS = 7 * 24
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
SESSION = {"user": "admin", "context": "", "namespace": TEAMS[0], "namespaces": TEAMS}
RIGHTS = {"seesAllTeams": True, "seesNodes": True, "mayMaintain": True}
# A frame's callbacks run before it is painted, so the first frame has been painted when the second begins.
STOPWATCH = """
window.painted = new Promise((resolve) => {
  new MutationObserver((_, observer) => {
    if (!document.querySelector(".bar")) return;
    observer.disconnect();
    requestAnimationFrame(() => requestAnimationFrame(() => {
      const end = performance.now();
      const asked = performance.getEntriesByType("resource").find(({name}) => name.includes("api/calendar"));
      resolve([end, end - asked.startTime, document.querySelectorAll(".bar").length]);
    }));
  }).observe(document, {childList: true, subtree: true});
});
"""


def calendar(bookings: int) -> Json:
    chance = random.Random(bookings)
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)

    def span(first_hour: float, hours: float) -> Json:
        start = today + timedelta(hours=first_hour)
        return {"start": start, "end": start + timedelta(hours=hours)}

    windows = [
        {"kind": "Booking", "namespace": chance.choice(TEAMS), "name": f"run-{n}", "uid": str(n)}
        | {"amount": chance.choice([1, 2, 4, 8]), "model": chance.choice(MODELS), "readable": True}
        | {"state": "firm" if n % 5 else "tentative", "recurs": n % 10 == 1}
        | span(chance.uniform(1, WEEK_HOURS - 1), chance.choice([1, 2, 4, 8, 24]))
        for n in range(bookings)
    ]
    steps = [
        span(n * WEEK_HOURS / bookings, WEEK_HOURS / bookings) | {"free": 50 + n % 50, "firm": n % 50}
        for n in range(bookings)
    ]
    return {
        "resource": "nvidia.com/gpu",
        "may": {"book": True, "edit": True, "cancel": True},
        "windows": windows,
        "maintenance": [],
        "free": [{"model": model, "capacity": 100, "steps": steps} for model in ("", *MODELS)],
        "freeKnownUntil": None,
        "warnings": [],
    }


def application(bookings: int) -> web.Application:
    bodies = {"session": SESSION | RIGHTS, "calendar": calendar(bookings), "changes": {"changed": False}}
    replies = {call: orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE) for call, body in bodies.items()}

    async def reply(request: web.Request) -> web.Response:
        return web.Response(body=replies[request.match_info["call"]], content_type="application/json")

    made = web.Application()
    made.on_response_prepare.append(guards.add_headers)
    made.router.add_get("/api/{call}", reply)
    made.router.add_static("/", app.PAGE)
    return made


async def milliseconds(bookings: int, samples: int) -> tuple[float, float]:
    """Until the bookings are painted: from opening the page, and from asking for them."""
    from playwright.async_api import async_playwright  # No other benchmark needs it.

    found = []
    async with (
        serving.listening(application(bookings), serving.LOOPBACK, 0) as port,
        async_playwright() as playwright,
    ):
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        # Each sample is a new tab of one window, since a new window costs Chromium as much as the page does.
        window = await browser.new_context(viewport={"width": 1920, "height": 1080}, timezone_id="UTC")
        await window.new_page()
        for _ in range(samples):
            page = await window.new_page()
            await page.add_init_script(STOPWATCH)
            await page.goto(f"http://{serving.LOOPBACK}:{port}/index.html")
            async with asyncio.timeout(120):
                opened, asked, drawn = await page.evaluate("painted")
            if drawn != bookings:
                raise Invalid(f"the page has drawn {drawn} of {bookings} bookings")
            found.append((opened, asked))
            await page.close()
    return median(opened for opened, _ in found), median(asked for _, asked in found)


async def run(quick: bool, runs: int) -> list[Result]:
    few, samples = (20, 1) if quick else (2000, 7)
    results = []
    for _ in range(runs):
        opened, drawn = await milliseconds(few, samples)
        _, tenfold = await milliseconds(10 * few, samples)
        figures = [
            Figure(f"From opening the page until {few:,} bookings are painted", opened, "ms", "under", 1000),
            Figure(f"From asking for {few:,} bookings until they are painted", drawn, "ms"),
            Figure(f"From asking for {10 * few:,} bookings until they are painted", tenfold, "ms"),
            Figure("Ten times as many bookings", tenfold / drawn, "x", "at most", 12),
        ]
        results.append(Result(figures))
    return results
