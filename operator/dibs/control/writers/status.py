"""The one status writer for dibs's kinds, and the removal of their objects.

Status is a report of what the pods and claims show, except that a final phase, the nominations, heldUntil,
and a set's used slots and retries are records. Queues store nothing: what is admitted follows from what is
held, and then from the order.
"""

from dataclasses import replace
from typing import Any

from dibs.api import Json
from dibs.cluster import kinds
from dibs.cluster.client import JSON_PATCH, Client, ignoring
from dibs.cluster.kinds import Kind
from dibs.control.writers import conflicts
from dibs.control.writers.events import Events, log_about
from dibs.model import Booking, Cache, CustomResource, Maintenance, Queue, Reservation, ReservationSet, Store
from dibs.model.custom_resource import Status
from dibs.scheduling.conditions import BLOCKED, CONFIRMED, STARTED, WARNING, Reason

# Any other reason is posted as a warning.
ORDINARY = {Reason.AVAILABLE, Reason.PLACING, Reason.GATHERING, Reason.PREEMPTING, Reason.DELETING}
ORDINARY |= {Reason.SUCCEEDED, Reason.EXPIRED, Reason.JOB_ENDED}
ORDINARY |= {Reason.OPEN, Reason.SCHEDULED, Reason.ASSEMBLING, Reason.WINDOW_USED}
ORDINARY |= {Reason.CONFIRMED, Reason.AUTOSCALED, Reason.CLEAR, Reason.MOVING}
ORDINARY |= {Reason.WAITING_FOR_ROOM, Reason.RESUMED, Reason.NOT_SUSPENDED, Reason.SUSPENDED_AGAIN}


class StatusWriter:
    def __init__(self, client: Client, cache: Cache, events: Events) -> None:
        self._client = client
        self._events = events
        self._homes: dict[type[CustomResource], tuple[Kind, Store[Any]]] = {
            Reservation: (kinds.RESERVATIONS, cache.reservations),
            ReservationSet: (kinds.SETS, cache.sets),
            Booking: (kinds.BOOKINGS, cache.bookings),
            Queue: (kinds.QUEUES, cache.queues),
            Maintenance: (kinds.MAINTENANCE, cache.maintenance),
        }

    async def write(self, about: CustomResource, status: Status) -> bool:
        """Return False, with the cache brought up to date, if the object has changed or gone."""
        # The version makes it fail if the spec has changed, or if someone else has written an end.
        patch: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": str(about.version)},
            {"op": "add", "path": "/status", "value": status.as_json()},
        ]
        written = await conflicts.patch(self._client, *self._find(about), patch, JSON_PATCH, "/status")
        if written and not about.ended:
            self._announce(about, status)
        return written

    def _announce(self, old: CustomResource, status: Status) -> None:
        new, phase = replace(old, status=status), getattr(status, "phase", None)
        reason, warning = new.condition("Ready").reason or "", new.condition(WARNING)
        if warning.message and warning.message != old.condition(WARNING).message:
            self._events.record(old, warning.reason or "", warning.message, warning=True)
        for kind in (CONFIRMED, BLOCKED, STARTED):
            said = new.condition(kind)
            if said.reason and said.reason not in (old.condition(kind).reason, warning.reason, reason):
                self._events.record(old, said.reason, said.message or "", said.reason not in ORDINARY)
        if (phase, reason) != (old.phase, old.reason):
            log_about(old, reason, new.message, phase=phase)
        # A set speaks for its members while all goes well.
        routine = isinstance(old, Reservation) and old.set and reason in (Reason.AVAILABLE, Reason.SUCCEEDED)
        if reason != old.reason and not routine:
            self._events.post(old, reason, new.message, reason not in ORDINARY)

    def _find(self, about: CustomResource) -> tuple[Store[Any], str, str]:
        """Its store, its path, and its key in the store."""
        kind, store = self._homes[type(about)]
        return (
            store,
            kind.path(about.namespace, about.name),
            store.key({"uid": about.uid, "name": about.name}),
        )

    async def remove(self, about: CustomResource) -> None:
        store, path, key = self._find(about)
        with ignoring(*conflicts.CHANGED_OR_GONE):
            await self._client.delete(path, about.uid)
        await conflicts.read_again(self._client, store, path, key)
