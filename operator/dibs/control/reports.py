"""The writes to reservations: the one status writer, and the removal of those that ended long ago."""

from dibs.api.names import Json
from dibs.cluster import kinds
from dibs.cluster.client import JSON_PATCH, ApiError, Client
from dibs.control.events import Events
from dibs.model.reservations import Reservation
from dibs.model.state import State
from dibs.scheduling.status import Reason

ORDINARY = (
    Reason.AVAILABLE,
    Reason.PLACING,
    Reason.GATHERING,
    Reason.PREEMPTING,
    Reason.SUCCEEDED,
    Reason.EXPIRED,
    Reason.DELETING,
)


def status_patch(reservation: Reservation, status: Json) -> list[Json]:
    """The version makes it fail if the spec has changed, or if someone else has written an end."""
    return [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": str(reservation.version)},
        {"op": "add", "path": "/status", "value": status},
    ]


class Reports:
    def __init__(self, client: Client, state: State, events: Events) -> None:
        self._client = client
        self._table = state.reservations
        self._events = events

    async def write(self, reservation: Reservation, status: Json) -> None:
        path = kinds.RESERVATIONS.path(name=reservation.name, subresource="status")
        try:
            self._table.assume(await self._client.patch(path, status_patch(reservation, status), JSON_PATCH))
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            await self._read_again(reservation)
            return
        *_, ready = status["conditions"]
        if ready["reason"] != reservation.condition("Ready").get("reason"):
            self._events.say(reservation, ready["reason"], ready["message"], ready["reason"] not in ORDINARY)

    async def remove(self, reservation: Reservation) -> None:
        try:
            await self._client.delete(kinds.RESERVATIONS.path(name=reservation.name), reservation.uid)
        except ApiError as error:
            if error.code not in (404, 409):
                raise
        await self._read_again(reservation)

    async def _read_again(self, reservation: Reservation) -> None:
        raw = await self._client.find(kinds.RESERVATIONS.path(name=reservation.name))
        if raw and raw["metadata"]["uid"] == reservation.uid:
            self._table.assume(raw)
        else:
            self._table.assume_gone(reservation.uid)
