"""The page's calls, as its server makes them, in a story on the cluster in memory."""

from typing import get_type_hints

from dibs.cli.connection import Connection
from dibs.cli.ui import endpoints
from tests.fake.api_server import stamp
from tests.weeks.evening import TEAM
from tests.weeks.manifests import GPU
from tests.weeks.week import MONDAY
from tests.weeks.windows import HOUR


def at(hours):
    return stamp(MONDAY + hours * HOUR)


async def call(evening, path, **stated):
    endpoint = endpoints.TABLE[path]
    asked = get_type_hints(endpoint)["asked"].model_validate({"namespace": TEAM, "timeZone": "UTC", **stated})
    return await endpoint(Connection(evening.user, TEAM), asked)


async def book(evening, name="tue", start=1, **stated):
    """By default, both nodes for an hour."""
    amount = {} if "job" in stated else {"gpus": "16", "nodes": "2", "resource": GPU}
    form = {"name": name, "start": at(start), "length": "1h", **amount, **stated}
    return await call(evening, "POST api/book", **form)


def seen(evening, name="tue"):
    meta = evening.get("bookings", name)["metadata"]
    return {key: meta[key] for key in ("name", "uid", "generation")}


async def edit(evening, action, **stated):
    return await call(evening, f"POST api/{action}", **seen(evening) | stated)


def names_of_bookings(evening):
    return sorted(each["metadata"]["name"] for each in evening.server.all("bookings"))
