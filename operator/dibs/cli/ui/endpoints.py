"""All that the page can ask for. page/api.d.ts has each input and reply."""

from collections.abc import Awaitable, Callable
from typing import Any

from dibs.api import Json
from dibs.cli.connection import Connection
from dibs.cli.ui import calendar, detail, maintenance, session, standing

# The input is parsed into the model with which the parameter `asked` is annotated.
Endpoint = Callable[[Connection, Any], Awaitable[Json]]

TABLE: dict[str, Endpoint] = {
    "GET api/session": session.session,
    "GET api/standing": standing.standing,
    "GET api/calendar": calendar.by_team,
    "GET api/nodes": calendar.by_node,
    "GET api/booking": detail.booking,
    "POST api/maintenance": maintenance.plan,
    "POST api/cancel-maintenance": maintenance.cancel,
}
