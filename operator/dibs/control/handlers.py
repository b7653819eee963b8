"""The Kopf entry point: `dibs run`, or `kopf run -A --standalone -m dibs.control.handlers`.

Events of pods and nodes, and deadlines, reach the same `reconcile` methods through `triggers.py`.
Kopf's indexes, timers and change handlers are left unused: they are slow to start or write to every object.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import kopf

from dibs.api import names
from dibs.cluster import credentials
from dibs.cluster.informers import WATCH_SECONDS
from dibs.control import kopf_session
from dibs.control import settings as dibs_settings
from dibs.control.controllers.reservation_queue import ALL
from dibs.control.operator import Operator

# A projected service account token is replaced well before its hour is up.
LOGIN_LASTS = timedelta(minutes=5)


class NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """Kopf copies each object to compare it with the last one, which no handler here needs."""

    def build(self, **_: Any) -> Any:
        return {}


@kopf.on.startup(errors=kopf.ErrorsMode.PERMANENT)
async def start(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # Kopf removes any finalizer that bears this name, and all Kopf operators share the default.
    settings.persistence.finalizer = "dibs.dev/unused"
    settings.persistence.diffbase_storage = NoDiffs()
    settings.queueing.idle_timeout = 0.1
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_SECONDS + 5
    settings.networking.error_backoffs = [0.2, 0.5, *[1] * 600]
    memo.operator = Operator(dibs_settings.load(), await credentials.load())
    await memo.operator.start()
    if memo.operator.webhook:
        memo.operator.webhook.register(settings)


@kopf.on.login(backoff=1)
async def login(memo: Any, **_: Any) -> kopf.AiohttpSession:
    operator: Operator = memo.operator
    return kopf.AiohttpSession(
        server=memo.operator.client.configuration.host,
        aiohttp_session=await kopf_session.open(operator.client, operator.hear, operator.list_anew),
        expiration=datetime.now(UTC) + LOGIN_LASTS,
    )


@kopf.on.event(names.GROUP, names.VERSION, "reservations")
async def reconcile(event: Any, memo: Any, **_: Any) -> None:
    """Update the cache, which on the leader enqueues this reservation (`triggers.py`), and reconcile it."""
    operator: Operator = memo.operator
    operator.cache.reservations.observe(event["object"], gone=event["type"] == "DELETED")
    controller = operator.leader.reservations
    await controller.queue.run_if_queued(controller.reconcile, event["object"]["metadata"]["uid"])


@kopf.on.event(names.OWN_GROUP, names.VERSION, "reservationsets")
async def reconcile_set(event: Any, memo: Any, **_: Any) -> None:
    operator: Operator = memo.operator
    operator.cache.sets.observe(event["object"], gone=event["type"] == "DELETED")
    controller = operator.leader.sets
    await controller.queue.run_if_queued(controller.reconcile, event["object"]["metadata"]["uid"])


@kopf.on.event(names.OWN_GROUP, names.VERSION, "bookings")
async def reconcile_booking(event: Any, memo: Any, **_: Any) -> None:
    """The change in the cache also puts a new or edited Booking in line for the calendar's answer."""
    operator: Operator = memo.operator
    operator.cache.bookings.observe(event["object"], gone=event["type"] == "DELETED")
    controller = operator.leader.bookings.bookings
    await controller.queue.run_if_queued(controller.reconcile, event["object"]["metadata"]["uid"])


@kopf.on.event(names.OWN_GROUP, names.VERSION, "reservationqueues")
async def reconcile_queue(event: Any, memo: Any, **_: Any) -> None:
    operator: Operator = memo.operator
    operator.cache.queues.observe(event["object"], gone=event["type"] == "DELETED")
    controller = operator.leader.queues
    await controller.queue.run_if_queued(controller.reconcile, ALL)


@kopf.on.event(names.OWN_GROUP, names.VERSION, "maintenancewindows")
async def reconcile_maintenance(event: Any, memo: Any, **_: Any) -> None:
    operator: Operator = memo.operator
    operator.cache.maintenance.observe(event["object"], gone=event["type"] == "DELETED")
    controller = operator.leader.maintenance
    await controller.queue.run_if_queued(controller.reconcile, event["object"]["metadata"]["uid"])


@kopf.on.cleanup()
async def stop(memo: Any, **_: Any) -> None:
    await memo.operator.stop()
