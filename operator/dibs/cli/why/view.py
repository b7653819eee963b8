"""The reports of `dibs why`, for people."""

from collections.abc import Callable
from datetime import tzinfo

from rich.text import Text

from dibs.api import Json, names
from dibs.cli import targets, times
from dibs.cli.calendar.view import node_names
from dibs.cli.maintain.view import cause, subject
from dibs.cli.output import capped, paragraphs, table, text
from dibs.model import pods, terms
from dibs.scheduling.conditions import Reason

NODES_OF_A_GROUP = 3
EVICTS = {
    "Never": "a window evicts nobody, and is tentative until its room is held",
    "Later": "a window evicts only pods that came after its request and that a controller replaces,"
    " and owners that overstay a window that they asked for",
    "Any": "a window may also evict pods that were there first, after a notice of {minNotice} (minNotice)",
}
GROUP_RULES = (
    ("Only on", "nodeGroupAffinity", terms.REQUIRED),
    ("Never on", "nodeGroupAntiAffinity", terms.REQUIRED),
    ("Rather on", "nodeGroupAffinity", terms.PREFERRED),
    ("Rather not on", "nodeGroupAntiAffinity", terms.PREFERRED),
)


def _amounts(stated: Json) -> str:
    return ", ".join(f"{name} {value}" for name, value in stated.items()) or "nothing"


def _local(time: str | None, zone: tzinfo | None = None) -> str:
    return times.shown(pods.timestamp(time), zone) if time else ""


def _span(window: Json | None, zone: tzinfo | None = None) -> str:
    return f"{_local(window['start'], zone)} to {_local(window['end'], zone)}" if window else ""


def _fields(*pairs: tuple[str, str | None]) -> list[Text]:
    return [text(f"{label}:".ljust(16)) + text(value) for label, value in pairs if value]


def _judgement(unfit_reason: str, otherwise: str = "fits") -> Text:
    return text(unfit_reason, "yellow") if unfit_reason else text(otherwise, "green")


def notice(given: Json | None, zone: tzinfo | None = None) -> str:
    if not given:
        return ""
    whose = " and ".join(given["for"]) or "a window in the calendar"
    return (
        f"dibs evicts it at {_local(given['leaveBy'], zone)}, with its grace period, as its room is"
        f" booked for {whose}. If that room is no longer needed, dibs removes the annotation {names.LEAVE_BY}"
    )


def _pod(report: Json) -> str:
    """A pod that is imagined from a template has no name that a user could look up."""
    if "template" not in report:
        return str(report["pod"])
    return (
        f"none; this is about the template {report['template']}"
        if report["template"]
        else "none; this is about its template"
    )


def _requests(report: Json) -> str:
    """The devices of a claim that is allocated already are no request of the pod's."""
    if (claims := report.get("sharedClaims")) and not report["requests"]:
        return f"nothing but the devices of the claim {' and '.join(claims)}"
    return _amounts(report["requests"])


def of_pod(report: Json) -> Text:
    return paragraphs(
        _fields(
            ("Pod", _pod(report)),
            ("Requests", _requests(report)),
            ("Verdict", report["message"]),
            ("Booking", report.get("booking")),
            ("Notice", notice(report.get("notice"))),
            ("If created now", report.get("ifCreatedNow")),
            ("PodScheduled", report["condition"]),
        ),
        capped(
            ["CANDIDATE", "NODE", "LEFT", "RESULT"],
            [
                [c["reservation"], c["node"] or "-", _amounts(c["left"]), _judgement(c["objection"])]
                for c in report["candidates"]
            ],
        ),
        capped(
            ["BOOKING", "RESULT"],
            [[b["booking"], _judgement(b["objection"], "open to it")] for b in report.get("bookings", ())],
        ),
        table(["NEAR MISS", "WHY"], [[miss["reservation"], miss["cause"]] for miss in report["nearMisses"]]),
    )


def of_workload(report: Json) -> Text:
    counts = "{inside} inside a reservation, {outside} outside, {waiting} waiting".format_map(report)
    if report["borrowing"]:
        counts += ", {borrowing} in lent room".format_map(report)
    if report["finished"]:
        counts += "; {finished} finished, of which {finishedInside} ran inside".format_map(report)
    head = _fields(
        ("Workload", report["workload"]),
        ("Namespace", report["namespace"]),
        ("Pods", counts),
        ("Message", report.get("message", "")),
        ("Warning", report["warning"]),
    )
    return paragraphs(head, *([of_pod(each)] for each in report["pods"]))


def _examples(nodes: list[Json]) -> str:
    shown = [f"{n['name']} ({n['detail']})" if n["detail"] else n["name"] for n in nodes[:NODES_OF_A_GROUP]]
    return ", ".join(shown) + (f" and {len(nodes) - len(shown)} more" if len(nodes) > len(shown) else "")


def _readiness(report: Json) -> list[tuple[str, str]]:
    return [
        ("Ready", f"{report['ready']} ({report['reason'] or 'no status'})"),
        ("Message", report["message"]),
        ("Warning", report["warning"]),
    ]


def _nodes(groups: list[Json]) -> list[Text]:
    return capped(
        ["NODES", "RESULT", "WHICH"],
        [[str(len(g["nodes"])), _judgement(g["objection"]), _examples(g["nodes"])] for g in groups],
    )


def _owners(report: Json) -> list[list[Text]]:
    return [
        capped(["OWNER", "REQUESTS"], [[o["pod"], _amounts(o["requests"])] for o in report["owners"]]),
        capped(["WAITING OWNER", "WHY"], [[pod["pod"], pod["cause"]] for pod in report["waiting"]]),
    ]


def of_reservation(report: Json) -> Text:
    return paragraphs(
        _fields(
            ("Reservation", report["reservation"]),
            ("Phase", report["phase"]),
            *_readiness(report),
            ("Set", report["set"]),
            ("Queue", report["queue"]),
            ("Node", report["node"]),
            ("Reserves", _amounts(report["reserved"])),
            ("Expires", _local(report["expiresAt"]) or "never"),
            *(("For pods with", rule) for rule in report["ownerRules"]),
        ),
        _nodes(report["nodes"]),
        *_owners(report),
        capped(["BORROWER", "REQUESTS"], [[b["pod"], _amounts(b["requests"])] for b in report["borrowers"]]),
    )


def _confirmed(report: Json, zone: tzinfo | None = None) -> list[tuple[str, str | None]]:
    said = report["confirmed"]
    return [
        ("Confirmed", said and "{status} ({reason}): {message}".format_map(said)),
        (
            "First firm" if said and said["reason"] == Reason.TENTATIVE else "First free",
            _local(report["firstFreeAt"], zone),
        ),
    ]


def _in_the_way(report: Json, zone: tzinfo | None = None) -> list[Text]:
    rows = [
        [
            row["pod"],
            row["node"],
            _amounts(row["requests"]),
            _local(row["endsBy"], zone) or "unknown",
            row["staysBecause"] or "-",
        ]
        for row in report["podsInTheWay"]
    ]
    unlisted = report["podsInTheWayCount"] - len(rows)
    more = [text(f"... and {unlisted} more", "dim")] if rows and unlisted else []
    return [*capped(["POD IN THE WAY", "NODE", "REQUESTS", "ENDS BY", "STAYS BECAUSE"], rows), *more]


def _task(task: Json) -> list[Text]:
    counts = "{available} held, {used} used, {pending} pending, {failed} failed, of {replicas}"
    return _fields(
        ("Task", task["name"]),
        ("Members", counts.format_map(task)),
        ("Each reserves", _amounts(task["reserves"]) if task["reserves"] else ""),
        *(("For pods with", rule) for rule in task["ownerRules"]),
    ) + _nodes(task.get("nodes", []))


def _daemon_sets(report: Json) -> list[Text]:
    return capped(
        ["DAEMONSET", "TAKES", "ON"],
        [
            [
                d["daemonSet"],
                _amounts(d["requests"]),
                _examples([{"name": n, "detail": ""} for n in d["nodes"]]),
            ]
            for d in report["daemonSets"]
        ],
    )


def of_set(report: Json) -> Text:
    return paragraphs(
        _fields(
            ("Set", report["set"]),
            ("Phase", report["phase"]),
            *_confirmed(report),
            *_readiness(report),
            ("Queue", report["queue"]),
            ("Min available", str(report["minAvailable"])),
            ("Window", _span(report["currentWindow"])),
            ("Next window", _span(report["nextWindow"])),
            ("Expires", _local(report["expiresAt"]) or "never"),
        ),
        _in_the_way(report),
        *map(_task, report["tasks"]),
        _daemon_sets(report),
    )


def of_booking(report: Json, zone: tzinfo | None = None) -> Text:
    rsvset = report["set"]
    late = sum(each["overstays"] for each in report["owners"])
    return paragraphs(
        _fields(
            ("Booking", report["booking"]),
            ("Phase", report["phase"]),
            *_confirmed(report, zone),
            ("Window", _span(report["window"], zone)),
            *_readiness(report),
            ("Lent", report["lent"] and _amounts(report["lent"])),
            ("Start", report["start"]),
            ("Blocked", report["blocked"]),
            ("Risk", report["risk"]),
            (
                "Overstay",
                f"{late} of its owners run past its end, and count against its queue" if late else "",
            ),
            ("Queue", report["queue"]),
            ("Node share", report["share"] and f"{_amounts(report['share'])}, for all members together"),
            ("Set", rsvset and rsvset["set"]),
        ),
        _in_the_way(report, zone),
        *map(_task, (rsvset or report)["tasks"]),
        _daemon_sets(report),
        *_owners(report),
        table(
            ["EVENT", "TIME", "MESSAGE"],
            [[e["reason"], _local(e["time"], zone), e["message"]] for e in report.get("events", ())],
        ),
    )


def _evict(report: Json) -> str:
    source = f"a rule of queue {report['evictFrom']}" if report["evictFrom"] else "the default"
    return f"{report['evict']} ({source}): {EVICTS[report['evict']].format_map(report)}"


def of_queue(report: Json) -> Text:
    lends = (
        report["reclaimWithin"] and f"idle room, which an owner gets back within {report['reclaimWithin']}"
    )
    groups = [
        (
            label,
            f"{report['nodeGroupLabel']} in {', '.join(listed)} (a rule of queue {report['affinityFrom']})",
        )
        for label, part, strength in GROUP_RULES
        if (listed := (report["affinity"].get(part) or {}).get(strength))
    ]
    return paragraphs(
        _fields(
            ("Queue", report["queue"]),
            *_readiness(report),
            ("Evict", _evict(report)),
            ("Lends", lends),
            *groups,
        ),
        table(
            ["QUEUE", "LIMIT", "ADMITTED"],
            [
                [q["queue"], _amounts(q["limit"]) if q["limit"] else "none", _amounts(q["admitted"])]
                for q in report["limits"]
            ],
        ),
        capped(
            ["ADMITTED", "QUEUE", "AMOUNT"],
            [[e["name"], e["queue"], _amounts(e["admitted"])] for e in report["admitted"]],
        ),
        capped(["WAITING", "QUEUE", "WHY"], [[e["name"], e["queue"], e["cause"]] for e in report["waiting"]]),
    )


def of_maintenance(report: Json) -> Text:
    rows = [[*subject(row), _local(row["at"]), cause(row)] for row in report["displaced"]]
    unlisted = (report["displacedCount"] or 0) - len(rows)
    return paragraphs(
        _fields(
            ("Maintenance", report["maintenanceWindow"]),
            ("Phase", report["phase"]),
            ("Window", _span(report["window"])),
            ("Nodes", "" if report["nodeCount"] is None else node_names(report)),
            *_readiness(report),
        ),
        table(["DISPLACED", "NAME", "FROM", "WHY"], rows),
        [text(f"... and {unlisted} more", "dim")] if unlisted else [],
    )


VIEWS: dict[targets.Resource | str, Callable[[Json], Text]] = {
    targets.POD: of_pod,
    targets.RESERVATION: of_reservation,
    targets.BOOKING: of_booking,
    targets.SET: of_set,
    targets.QUEUE: of_queue,
    targets.MAINTENANCE: of_maintenance,
}
