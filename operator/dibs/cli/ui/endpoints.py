"""All that the page can ask for. page/api.d.ts has each input and reply."""

from collections.abc import Awaitable, Callable
from typing import Any

from dibs.api import Json
from dibs.cli.connection import Connection
from dibs.cli.ui import booking, calendar, detail, maintenance, managing, session, standing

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
    "GET api/jobs": booking.jobs,
    "POST api/book": booking.book,
    "POST api/extend": managing.extend,
    "POST api/move": managing.move,
    "POST api/skip": managing.skip,
    "POST api/end": managing.end,
    "POST api/cancel": managing.cancel,
}
