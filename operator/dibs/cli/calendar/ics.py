"""The report of `dibs calendar`, for a calendar program."""

from datetime import UTC, datetime

from icalendar import Calendar, Event

from dibs.api import Json
from dibs.cli.errors import printable


def render(report: Json, now: float) -> bytes:
    calendar = Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//dibs.dev//dibs calendar//EN")
    for window in report["windows"]:
        calendar.add_component(_event(window, now))
    return bytes(calendar.to_ical())


def _event(window: Json, now: float) -> Event:
    title = "/".join(filter(None, (window["namespace"], window["name"])))
    what = ", ".join(f"{name} {value}" for name, value in window["resources"].items())
    # A booking that is moved keeps its event, so a second import leaves no copy.
    occurrence = f"-{window['start']}" if window["recurs"] else ""
    event = Event()
    event.add("uid", f"{window['uid']}{occurrence}@dibs.dev")
    event.add("dtstamp", datetime.fromtimestamp(now, UTC))
    event.add("dtstart", datetime.fromisoformat(window["start"]))
    event.add("dtend", datetime.fromisoformat(window["end"]))
    event.add("summary", printable(f"{title}: {what}" if what else title))
    event.add(
        "description", f"{window['kind']} {title} in queue {window['queue'] or '-'}: {window['reason']}"
    )
    event.add("status", "CONFIRMED" if window["confirmed"] else "TENTATIVE")
    event.add("transp", "TRANSPARENT")  # The nodes are busy, not the reader.
    return event
