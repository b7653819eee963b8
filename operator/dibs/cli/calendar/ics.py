"""The report of `dibs calendar`, for a calendar program."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from icalendar import Calendar, Event, Timezone, TimezoneStandard

from dibs.api import Json, quantities
from dibs.cli.calendar import view
from dibs.cli.errors import Failure, printable

PRODUCT = "-//dibs.dev//dibs calendar//EN"
ONLY_NAMESPACE = "x-dibs-namespace"
# A window changes with its status as well as its spec, and nothing in the cluster counts both. So an
# event's SEQUENCE is the time of the export, in seconds from here. That fits its 31 bits until 2094.
FIRST_SEQUENCE = datetime(2026, 1, 1, tzinfo=UTC).timestamp()


class Export(NamedTuple):
    """A file that `render` has written."""

    only_namespace: str
    events: list[Json]


def read(path: Path) -> Export:
    try:
        calendar: Any = Calendar.from_ical(path.read_bytes())
        if calendar["prodid"] != PRODUCT:
            raise ValueError
        events = [
            {
                "uid": event["uid"].removesuffix("@dibs.dev"),
                "summary": str(event["summary"]),
                "start": event["dtstart"].dt.astimezone(UTC).isoformat(),
                "end": event["dtend"].dt.astimezone(UTC).isoformat(),
            }
            for event in calendar.walk("VEVENT")
        ]
    except OSError as error:
        raise Failure(f"--previous: cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, AttributeError):
        raise Failure(f"--previous: {path} is not a file that `dibs calendar -o ics` has written") from None
    return Export(str(calendar.get(ONLY_NAMESPACE, "")), events)


def render(report: Json, now: float, previous: Export | None = None) -> bytes:
    calendar = Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", PRODUCT)
    if report["onlyNamespace"]:
        calendar.add(ONLY_NAMESPACE, report["onlyNamespace"])
    events = [
        *map(_booked, report["windows"]),
        *map(_skipped, report["skipped"]),
        *map(_ended, report["ended"]),
        *([*map(_maintenance, report["maintenance"])] or _down(report["down"])),
    ]
    if previous:
        events += _gone(previous, report, {str(event["uid"]) for event in events})
    for event in events:
        event.add("dtstamp", datetime.fromtimestamp(now, UTC))
        event.add("sequence", max(int(now - FIRST_SEQUENCE), 0))
        calendar.add_component(event)
    if not events:
        calendar.add_component(_utc())
    return bytes(calendar.to_ical())


def _utc() -> Timezone:
    """A calendar must have a component, and this one shows nothing."""
    zone, standard = Timezone(), TimezoneStandard()
    standard.add("dtstart", datetime(1970, 1, 1))
    standard.add("tzoffsetfrom", timedelta())
    standard.add("tzoffsetto", timedelta())
    zone.add("tzid", "UTC")
    zone.add_component(standard)
    return zone


def _gone(previous: Export, report: Json, present: set[str]) -> list[Event]:
    """A deleted booking leaves no trace in the cluster, so only an earlier export can tell of it."""
    if report["onlyNamespace"] not in ("", previous.only_namespace):
        raise Failure(
            f"--previous: that file is not of namespace {report['onlyNamespace']} alone,"
            " so bookings that still stand would be cancelled"
        )
    time = datetime.fromisoformat
    return [
        _event(each, each["uid"], each["summary"], "This is no longer in the calendar", "CANCELLED")
        for each in previous.events
        if f"{each['uid']}@dibs.dev" not in present
        and time(each["start"]) < time(report["to"])
        and time(each["end"]) > time(report["from"])
    ]


def _booked(window: Json) -> Event:
    title, what = _title(window), _amounts(window["resources"])
    description = f"{window['kind']} {title} in queue {window['queue'] or '-'}: {window['reason']}"
    summary = f"{title}: {what}" if what else title
    summary += " (tentative)" if window["tentative"] else ""
    return _event(
        window, _uid(window), summary, description, "CONFIRMED" if window["confirmed"] else "TENTATIVE"
    )


def _skipped(window: Json) -> Event:
    description = f"{window['kind']} {_title(window)} skips this window"
    return _event(window, _uid(window), f"{_title(window)}: skipped", description, "CANCELLED")


def _ended(window: Json) -> Event:
    description = f"{window['kind']} {_title(window)} has ended early"
    return _event(window, _uid(window), f"{_title(window)}: ended", description, "CANCELLED")


def _title(window: Json) -> str:
    return "/".join(filter(None, (window["namespace"], window["name"])))


def _maintenance(window: Json) -> Event:
    summary = f"Maintenance {window['name']}: {view.node_names(window)}"
    return _event(window, _uid(window), summary, f"MaintenanceWindow {window['name']}")


def _down(steps: list[Json]) -> Iterator[Event]:
    """What maintenance takes, for a user who may not list the windows."""
    for step in steps:
        if taken := {name: value for name, value in step["resources"].items() if quantities.parse(value)}:
            # The start of a step that is under way is the time of the report, so only its end is stable.
            uid = f"maintenance-{step['end']}"
            yield _event(step, uid, f"Maintenance: {_amounts(taken)}", "This much cannot be booked")


def _amounts(resources: Json) -> str:
    return ", ".join(f"{name} {value}" for name, value in resources.items())


def _uid(window: Json) -> str:
    """A window that is moved keeps its event, so a second import leaves no copy."""
    return f"{window['uid']}-{window['start']}" if window["recurs"] else str(window["uid"])


def _event(span: Json, uid: str, summary: str, description: str, status: str = "CONFIRMED") -> Event:
    event = Event()
    event.add("uid", f"{uid}@dibs.dev")
    event.add("dtstart", datetime.fromisoformat(span["start"]))
    event.add("dtend", datetime.fromisoformat(span["end"]))
    event.add("summary", printable(summary))
    event.add("description", description)
    event.add("status", status)
    event.add("transp", "TRANSPARENT")  # The nodes are busy, not the reader.
    return event
