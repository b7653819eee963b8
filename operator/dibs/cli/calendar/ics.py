"""The report of `dibs calendar`, for a calendar program."""

from collections.abc import Iterator
from datetime import UTC, datetime

from icalendar import Calendar, Event

from dibs.api import Json, quantities
from dibs.cli.calendar import view
from dibs.cli.errors import printable


def render(report: Json, now: float) -> bytes:
    calendar = Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//dibs.dev//dibs calendar//EN")
    events = [
        *map(_booked, report["windows"]),
        *map(_skipped, report["skipped"]),
        *([*map(_maintenance, report["maintenance"])] or _down(report["down"])),
    ]
    for event in events:
        event.add("dtstamp", datetime.fromtimestamp(now, UTC))
        calendar.add_component(event)
    return bytes(calendar.to_ical())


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
