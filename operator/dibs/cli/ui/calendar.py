"""The report of `dibs calendar` as the page draws it: by team, and by node."""

import asyncio
import time
from collections import defaultdict

from dibs.api import Json, quantities
from dibs.api.booking import nodes_at
from dibs.cli import bookings, snapshot
from dibs.cli.calendar import agenda, reading, view
from dibs.cli.connection import Connection
from dibs.cli.ui import inputs
from dibs.cli.ui.refusals import Refusal
from dibs.cli.ui.session import may
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.model import Cache, Pod, amounts, pods
from dibs.model.bookings.calendar import on_nodes
from dibs.model.custom_resource import instant

RIGHTS = {"book": "create", "edit": "patch", "cancel": "delete"}
DOWNTIME = ("name", "uid", "start", "end", "nodeCount", "nodes")
NAMED_UNREADABLE = 5


async def by_team(cluster: Connection, asked: inputs.Period) -> Json:
    seen, now = await reading.read(cluster, only_own=False), time.time()
    allowed = await asyncio.gather(
        *(may(cluster, verb, kinds.BOOKINGS, cluster.namespace) for verb in RIGHTS.values())
    )
    report = agenda.report(seen.cache, seen.outlook, *asked.seconds, seen.only_namespace)
    resource = view.choose(report, None)
    return {
        **{key: report[key] for key in ("from", "to", "freeKnownUntil")},
        "resource": resource,
        "may": dict(zip(RIGHTS, allowed, strict=True)),
        "windows": [
            *_windows(seen.cache, report, resource),
            *(_window(each, resource, readable=False) for each in report["others"]),
        ],
        "maintenance": _maintenance(report) or _down(report, resource),
        "free": [
            _free(part, resource, now)
            for part in ({**report, "model": ""}, *report["models"])
            if resource in part["capacity"]
        ],
        "warnings": [
            *await _missing_team(cluster),
            *seen.warnings,
            *agenda.warnings(report),
            *_unreadable(seen.cache),
        ],
    }


async def by_node(cluster: Connection, asked: inputs.Period) -> Json:
    seen = await reading.read(cluster, only_own=False)
    if seen.only_namespace or not seen.cache.sets.listed:
        raise Refusal(403, "the view by node needs the right to list all bookings and reservationsets")
    machines = (await snapshot.take(cluster.client, kinds.NODES, kinds.QUEUES, *kinds.DRA)).cache
    await snapshot.fill_if_allowed(cluster.client, kinds.PODS, machines.pods)
    unbooked = _unbooked_pods(machines, seen.cache, time.time())
    report = agenda.report(seen.cache, seen.outlook, *asked.seconds)
    resource, downtimes = view.choose(report, None), _maintenance(report)
    placed = _by_node(seen.cache, _windows(seen.cache, report, resource), resource)
    return {
        "nodes": [
            {
                "name": name,
                "model": node.labels.get(report["modelLabel"], ""),
                "capacity": max(node.allocatable.get(resource, 0), node.by_dra.get(resource, 0))
                / amounts.ONE,
                "unbooked": _taken(machines, unbooked[name], resource) if machines.pods.listed else None,
                "windows": placed[name],
                "maintenance": [each for each in downtimes if each["uid"] in covering],
            }
            for name, node in sorted(machines.nodes.items())
            for covering in [{planned.uid for planned in seen.cache.maintenance.on_node(node)}]
        ]
    }


def count(stated: Json, resource: str) -> float:
    return quantities.parse(stated.get(resource, 0)) / amounts.ONE


def state(confirmed: bool, tentative: bool) -> str:
    return "firm" if confirmed else "tentative" if tentative else "unconfirmed"


def _windows(cache: Cache, report: Json, resource: str) -> list[Json]:
    """The period may reach into the past, where a schedule has windows from before it was made."""
    return [
        _window(each, resource, readable=each["kind"] == "Booking")
        for each in (*report["windows"], *_of_ended(cache, report))
        if pods.timestamp(each["end"]) > (cache.bookings.get(each["uid"]) or cache.sets[each["uid"]]).created
    ]


def _of_ended(cache: Cache, report: Json) -> list[Json]:
    """What the bookings that have ended had of their windows."""
    found = []
    for window in report["ended"]:
        booking = cache.bookings.get(window["uid"])
        if not booking or booking.deleting or booking.status.confirmed_generation is None:
            continue
        if (end := min(window["end"], instant(booking.ended_at))) > max(window["start"], report["from"]):
            had = {
                "resources": amounts.render(bookings.total(booking, cache)),
                "model": bookings.gpu_model(booking, report["modelLabel"]),
            }
            found.append(window | had | {"end": end, "confirmed": True, "tentative": False})
    return found


def _window(window: Json, resource: str, readable: bool) -> Json:
    return {
        **{
            key: window[key]
            for key in ("kind", "namespace", "name", "uid", "start", "end", "model", "recurs")
        },
        "amount": count(window["resources"], resource),
        "state": state(window["confirmed"], window["tentative"]),
        "readable": readable,
    }


def _by_node(cache: Cache, windows: list[Json], resource: str) -> dict[str, list[Json]]:
    """Each window that has a place, with the amount that its confirmation has on each node."""
    found = defaultdict(list)
    for window in windows:
        rsvset = cache.sets.of_booking.get(window["uid"]) or cache.sets.get(window["uid"])
        stored = rsvset.confirmation if rsvset and window["state"] != "unconfirmed" else None
        if stored and stored.plan:
            members = nodes_at(stored.plan, pods.timestamp(window["start"]))
            for node, taken in on_nodes(members, stored.shapes).items():
                found[node].append(window | {"amount": taken.get(resource, 0) / amounts.ONE})
    return found


def _unbooked_pods(machines: Cache, calendar: Cache, now: float) -> defaultdict[str, list[Pod]]:
    """By node, the users' pods that no window of the calendar stands for."""
    found = defaultdict[str, list[Pod]](list)
    for pod in machines.pods.values():
        rsvset = calendar.sets.get(pod.membership.set) if pod.membership else None
        is_booked = rsvset and rsvset.live and rsvset.confirmation and not bookings.overstays(pod, now)
        if pod.node and not (pod.role or pod.finished or pod.is_on_loan or is_booked):
            found[pod.node].append(pod)
    return found


def _taken(cache: Cache, by: list[Pod], resource: str) -> float:
    return cache.devices.with_claims(by).get(resource, 0) / amounts.ONE


async def _missing_team(cluster: Connection) -> list[str]:
    with ignoring(403):
        if cluster.namespace and not await cluster.client.find(kinds.NAMESPACES.path("", cluster.namespace)):
            return [f'There is no namespace "{cluster.namespace}". Check the name under Team.']
    return []


def _maintenance(report: Json) -> list[Json]:
    return [{key: each[key] for key in DOWNTIME} for each in report["maintenance"]]


def _down(report: Json, resource: str) -> list[Json]:
    """What a team knows of maintenance: how much is down, with no names."""
    unnamed = {"name": "", "uid": "", "nodeCount": 0, "nodes": []}
    return [
        {**unnamed, "start": step["start"], "end": step["end"], "amount": amount}
        for step in report["down"]
        if (amount := count(step["resources"], resource))
    ]


def _free(part: Json, resource: str, now: float) -> Json:
    present = instant(now)
    return {
        "model": part["model"],
        "capacity": count(part["capacity"], resource),
        "steps": [
            {
                "start": max(step["start"], present),
                "end": step["end"],
                "free": count(step["resources"], resource),
                "firm": count(step["firm"], resource),
            }
            for step in part["free"]
            if step["end"] > present
        ],
    }


def _unreadable(cache: Cache) -> list[str]:
    found = [
        f"booking {each.namespace}/{each.name} cannot be read: {cause}"
        for each in cache.bookings.values()
        if each.live and (cause := each.spec_error or each.internal_error)
    ]
    more = len(found) - NAMED_UNREADABLE
    return [*sorted(found)[:NAMED_UNREADABLE], *([f"{more} more cannot be read"] if more > 0 else [])]
