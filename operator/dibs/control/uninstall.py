"""Takes dibs out of a cluster, and leaves the reservations and their owners in place.

It removes the webhook configuration, stops the operator, and deletes holds, bridges, held claims and dibs's
priority classes. It also ends colocation, and makes its AdmissionChecks inactive. Live reservations are left
Pending, with the reason Uninstalled.
"""

import asyncio
import contextlib
import logging
import re
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial

from dibs.api import Role, names
from dibs.api.reservation import Phase
from dibs.cluster import installation, kinds, standings
from dibs.cluster.accounting import Archive
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.cluster.informers import Informers
from dibs.cluster.lease import Lease
from dibs.control.accounting import accountant
from dibs.control.colocation import leftovers
from dibs.control.devices import cleanup as device_cleanup
from dibs.control.kueue import cleanup as kueue_cleanup
from dibs.control.settings import Settings
from dibs.control.workqueue import Stale, parallelize
from dibs.control.writers.events import Events
from dibs.control.writers.placeholders import PlaceholderWriter
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache, Pod
from dibs.scheduling.bookings import booking_plan, starting
from dibs.scheduling.calendar.maintenance import plan as maintenance_plan
from dibs.scheduling.conditions import Answer, Reason
from dibs.scheduling.context import Context, ReconcileMemory
from dibs.scheduling.reservation import phase, status
from dibs.scheduling.reservation.status import PhaseResult
from dibs.scheduling.sets import member_summary
from dibs.scheduling.sets import status as set_status

log = logging.getLogger(__name__)

STOP_SECONDS = 45
RETRY_SECONDS = 2
# kube-scheduler backs off from a pod that it has just refused, and meanwhile serves pods of lower priority.
BACKOFF_SECONDS = 3
REPLICAS = "app.kubernetes.io/name=dibs"
HOLD_CLASSES = re.compile(
    rf"{names.HOLD_CLASS}|{names.BRIDGE_CLASS}|({names.ASK_CLASS}|{names.PREEMPTING_CLASS})(minus-)?[0-9]+"
)
UNINSTALLED = PhaseResult(Phase.PENDING, Reason.UNINSTALLED, "dibs was uninstalled, and nothing is held")


class StillRunning(Exception):
    pass


async def clean(client: Client, namespace: str, say: Callable[[str], None]) -> None:
    """Safe to repeat."""
    found = await installation.discover(client, namespace)
    await _unless_gone(client.delete(kinds.MUTATING_WEBHOOKS.path(name=names.WEBHOOK)))
    say("Removed the webhook configuration")
    lease = Lease(client, found.namespace, f"{socket.gethostname()} cleanup")
    await _stop_operator(client, found.namespace, lease)
    say("Stopped the operator")
    renewing = asyncio.create_task(lease.keep())
    try:
        cache = found.blank_cache()
        needed = (
            kinds.RESERVATIONS,
            kinds.SETS,
            kinds.BOOKINGS,
            kinds.MAINTENANCE,
            kinds.PODS,
            kinds.NODES,
            kinds.PRIORITY_CLASSES,
        )
        for kind in (*needed, kinds.RESOURCE_CLAIMS):
            await _unless_gone(Informers(client, cache).list_once(kind))
        await kueue_cleanup.stop_serving(client, cache, say)
        list_unstarted(cache, say)
        # Status first, so that it never claims what is no longer held.
        statuses = StatusWriter(client, cache, Events(client))
        live = [uid for uid, each in cache.reservations.items() if each.live]
        await parallelize(lambda uid: _report(statuses, cache, uid), live)
        await parallelize(lambda uid: _report_set(statuses, cache, uid), list(cache.sets))
        await parallelize(lambda uid: _report_booking(statuses, cache, uid), list(cache.sets.of_booking))
        await parallelize(lambda uid: _report_maintenance(statuses, cache, uid), list(cache.maintenance))
        say(f"Live reservations that are kept, with nothing held: {len(live)}")
        await _remove_own_pods(client, cache, say)
        await device_cleanup.give_back(client, cache, say)
        await accountant.close(Archive(client, found.namespace))
        await standings.delete_all(client)
        await _free_waiting_pods(client, cache, say)
        await _end_colocation(client, cache)
        for name in list(filter(HOLD_CLASSES.fullmatch, cache.priority_classes)):
            await _unless_gone(client.delete(kinds.PRIORITY_CLASSES.path(name=name)))
        await _unless_gone(client.delete(kinds.SECRETS.path(found.namespace, names.WEBHOOK_SECRET)))
    finally:
        renewing.cancel()
        await asyncio.gather(renewing, return_exceptions=True)
    await _unless_gone(client.delete(kinds.LEASES.path(found.namespace, names.LEASE)))
    say("Deleted the priority classes, the certificate and the Lease")


async def make_room(client: Client, cache: Cache, namespace: str) -> None:
    """Run in the operator. Where no node has a pod slot left, give the cleanup Job those of the replicas.

    The Job's first step is to stop them anyway. The right to scale exists only during an uninstall.
    """
    stuck: set[str] = set()
    changed = asyncio.Event()

    def follow(old: Pod | None, new: Pod | None) -> None:
        if old:
            stuck.discard(old.uid)
        if new and new.namespace == namespace and _is_unschedulable_job(new):
            stuck.add(new.uid)
            changed.set()

    cache.pods.listeners.append(follow)
    for pod in cache.pods.values():
        follow(None, pod)
    while await changed.wait():
        await asyncio.sleep(BACKOFF_SECONDS)
        changed.clear()
        while stuck:
            try:
                await _scale_to_zero(client, namespace)
            except ApiError as error:
                log.warning("Cannot make room for the cleanup Job: %s", error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                log.info("Scaled to zero, to make room for the cleanup Job")
                break


def _is_unschedulable_job(pod: Pod) -> bool:
    waits = not (pod.node or pod.deleting) and pod.unschedulable
    return waits and pod.labels.get("app.kubernetes.io/name") == "dibs-cleanup"


async def _end_colocation(client: Client, cache: Cache) -> None:
    while True:
        try:
            for role in (names.LENDING_ROLE, names.LEVELS_ROLE):
                await leftovers.undo(client, cache, role)
            return
        except Stale:
            await Informers(client, cache).list_once(kinds.PODS)


async def _unless_gone(call: Awaitable[object]) -> None:
    with ignoring(404):
        await call


async def _scale_to_zero(client: Client, namespace: str) -> None:
    with ignoring(404):
        await client.patch(kinds.DEPLOYMENTS.path(namespace, "dibs", "scale"), {"spec": {"replicas": 0}})


async def _stop_operator(client: Client, namespace: str, lease: Lease) -> None:
    await _scale_to_zero(client, namespace)
    try:
        async with asyncio.timeout(STOP_SECONDS):
            # With the Lease taken, a replica that is slow to stop can write nothing.
            replicas = partial(client.items, kinds.PODS.path(namespace), labelSelector=REPLICAS)
            while any("deletionTimestamp" not in pod["metadata"] for pod in await replicas()):
                await asyncio.sleep(0.2)
            if await client.find(kinds.LEASES.path(namespace, names.LEASE)):
                await lease.acquire()
    except TimeoutError:
        message = "an operator still runs, perhaps outside the cluster: stop it and try again"
        raise StillRunning(message) from None


def list_unstarted(cache: Cache, say: Callable[[str], None]) -> None:
    for booking in cache.bookings.values():
        if booking.live and starting.promises_a_start(booking):
            say(
                f"Booking {booking.namespace}/{booking.name} will not start {booking.workload_title}: "
                "if that is suspended, resume it yourself"
            )


async def _report(statuses: StatusWriter, cache: Cache, uid: str) -> None:
    while (reservation := cache.reservations.get(uid)) and reservation.live:
        info, now = cache.info(uid), time.time()
        end = phase.ending(cache, info, Context(now, ReconcileMemory()))
        wanted = status.render(info, end or UNINSTALLED, now, None if end else [])
        if await statuses.write(reservation, wanted):
            return


async def _report_set(statuses: StatusWriter, cache: Cache, uid: str) -> None:
    stage = set_status.SetPhase(UNINSTALLED.reason, UNINSTALLED.message)
    while (rsvset := cache.sets.get(uid)) and rsvset.live:
        now, answer = time.time(), Answer(False, UNINSTALLED.reason, UNINSTALLED.message)
        if await statuses.write(
            rsvset, set_status.render(member_summary.of(cache, rsvset, now), stage, now, answer)
        ):
            return


async def _report_booking(statuses: StatusWriter, cache: Cache, uid: str) -> None:
    """Its set keeps the confirmation, which counts again after a new install."""
    answer = Answer(False, UNINSTALLED.reason, UNINSTALLED.message)
    while (booking := cache.bookings.get(uid)) and booking.live:
        if await statuses.write(booking, booking_plan.render(cache, booking, answer, time.time())):
            return


async def _report_maintenance(statuses: StatusWriter, cache: Cache, uid: str) -> None:
    while (maintenance := cache.maintenance.get(uid)) and maintenance.status.phase != "Ended":
        wanted = maintenance_plan.inactive(
            maintenance, None, UNINSTALLED.reason, UNINSTALLED.message, time.time()
        )
        if await statuses.write(maintenance, wanted):
            return


async def _remove_own_pods(client: Client, cache: Cache, say: Callable[[str], None]) -> None:
    holds = PlaceholderWriter(client, cache, Settings.model_construct())

    async def remove(pod: Pod) -> None:
        with contextlib.suppress(Stale):
            await _unless_gone(holds.release(pod) if pod.role is Role.BRIDGE else holds.delete(pod))

    own = [pod for pod in cache.pods.values() if pod.role]
    await parallelize(remove, own)
    say(f"Holds and bridges deleted: {len(own)}")


async def _free_waiting_pods(client: Client, cache: Cache, say: Callable[[str], None]) -> None:
    """A controller makes a routed pod anew, for kube-scheduler. Any other pod would be lost."""
    ours = filter(cache.config.only_dibs_binds, cache.pods.values())
    waiting = [pod for pod in ours if not (pod.node or pod.deleting)]
    for pod in sorted(waiting, key=lambda pod: pod.title):
        if names.ROUTED in pod.labels and any(each.controller for each in pod.controllers):
            await _unless_gone(client.delete(kinds.PODS.path(pod.namespace, pod.name), pod.uid))
            say(f"Deleted pod {pod.title}, for its controller to replace")
        else:
            say(f"Pod {pod.title} still waits for dibs: create it again without its schedulerName")
