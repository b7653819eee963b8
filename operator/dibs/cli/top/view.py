"""The report of `dibs top`, for people."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from dibs.api import Json, quantities
from dibs.cli.output import paragraphs, table, text
from dibs.model import pods
from dibs.scheduling.conditions import Reason

WIDTH = 20
# For used, held idle and the rest. The marks differ in shape, so that colour only helps.
BLOCKS, ASCII = "█▒·", "#=."
STYLES = ("green", "yellow", "dim")


def bar(shares: Sequence[int], marks: str) -> Text:
    """A share that is not zero gets at least one cell."""
    whole = sum(shares) or 1
    cells = [max(1, round(WIDTH * share / whole)) if share else 0 for share in shares]
    cells[cells.index(max(cells))] += WIDTH - sum(cells) if any(shares) else 0
    return Text.assemble(*((m * n, style) for m, n, style in zip(marks, cells, STYLES, strict=True)))


def time_left(expires: str | None, now: float) -> str:
    if expires is None:
        return "no limit"
    seconds = max(0, int(pods.timestamp(expires) - now))
    for large, small, unit, sub_unit in ((86400, 3600, "d", "h"), (3600, 60, "h", "m"), (60, 1, "m", "s")):
        if seconds >= large:
            return f"{seconds // large}{unit}{seconds % large // small}{sub_unit}"
    return f"{seconds}s"


def rounded(resource: str, quantity: str) -> str:
    """Nodes report their memory to the kibibyte, which nobody can read."""
    if resource in ("memory", "ephemeral-storage") and len(quantity) > 5:
        size = quantities.parse(quantity) / 1000
        for suffix, scale in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20)):
            if size >= scale:
                return f"{size / scale:.1f}{suffix}"
    return quantity


def _rows(lead: list[str], resources: Json, rest: str, marks: str) -> Iterator[list[str | Text]]:
    if not resources:
        yield [*lead, *[""] * 5]
    for name, shares in resources.items():
        stated = [shares["used"], shares["held"], shares[rest]]
        used, held, other = map(quantities.parse, stated)
        figures = [rounded(name, each) for each in stated]
        if lent := quantities.parse(shares.get("lent", 0)):
            figures[0] += f" (+{rounded(name, shares['lent'])} lent)"
        yield [*lead, name, bar([used + lent, held, other], marks), *figures]


def _queues(queues: list[Json], marks: str) -> list[Text]:
    rows: list[list[str | Text]] = []
    for each in queues:
        lead = [each["name"], each["parent"] or "-", each["reason"] or "-", str(each["waiting"])]
        for name, shares in each["resources"].items():
            drawn = bar([0, quantities.parse(shares["admitted"]), quantities.parse(shares["free"])], marks)
            rows.append([*lead, name, drawn, shares["admitted"], shares["limit"]])
        if not each["resources"]:
            rows.append([*lead, *[""] * 4])
    return table(["QUEUE", "PARENT", "STATUS", "WAITING", "RESOURCE", "", "ADMITTED", "LIMIT"], rows)


def _window(window: Json | None, now: float) -> str:
    if not window:
        return "-"
    if now >= pods.timestamp(window["end"]):
        return "ended"
    ends = f"ends in {time_left(window['end'], now)}"
    start = window["start"]
    return f"starts in {time_left(start, now)}, {ends}" if now < pods.timestamp(start) else ends


def _status(row: Json) -> str:
    return ", ".join(filter(None, dict.fromkeys((row["reason"], row["caveat"])))) or "-"


def _sets(sets: list[Json], now: float, marks: str) -> list[Text]:
    rows: list[list[str | Text]] = []
    for each in sets:
        used, idle = each["used"] + each["inUse"], max(each["available"] - each["inUse"], 0)
        shares = [used, idle, max(each["replicas"] - used - idle, 0)]
        window = _window(each["currentWindow"] or each["nextWindow"], now)
        rows.append([each["name"], _status(each), bar(shares, marks), *map(str, shares), window])
    return table(["SET", "STATUS", "", "USED", "HELD", "MISSING", "WINDOW"], rows)


def _bookings(bookings: list[Json], now: float, marks: str) -> list[Text]:
    rows: list[list[str | Text]] = []
    for each in bookings:
        status = f"{each['overstaying']} overstaying" if each["overstaying"] else _status(each)
        lead = [f"{each['namespace']}/{each['name']}", status]
        # One that has lost its room may still have members and owners in its window.
        has_window = each["confirmed"] or each["tentative"] or each["reason"] == Reason.CAPACITY_LOST
        window = _window(each["window"] if has_window else None, now)
        rows += [[*row, window] for row in _rows(lead, each["resources"], "missing", marks)]
    return table(["BOOKING", "STATUS", "RESOURCE", "", "USED", "HELD", "MISSING", "WINDOW"], rows)


def _unprotected(listed: list[Json]) -> list[Text]:
    rows: list[list[str | Text]] = []
    for pod in listed:
        requests = ", ".join(f"{name} {rounded(name, value)}" for name, value in pod["requests"].items())
        title = f"{pod['namespace']}/{pod['name']}"
        rows.append([title, pod["reason"], pod["node"], pod["queue"] or "-", str(pod["priority"]), requests])
    return table(["NO LONGER PROTECTED", "REASON", "NODE", "QUEUE", "PRIORITY", "REQUESTS"], rows)


def _lending(nodes: list[Json], marks: str) -> list[Text]:
    rows: list[list[str | Text]] = []
    for each in nodes:
        for name, shares in each["resources"].items():
            drawn = bar([quantities.parse(shares["lent"]), 0, quantities.parse(shares["free"])], marks)
            figures = (rounded(name, shares[part]) for part in ("lent", "offered"))
            rows.append([each["name"], each["basis"], str(each["borrowers"]), name, drawn, *figures])
    return table(["LENDER", "BASIS", "BORROWERS", "RESOURCE", "", "LENT", "OFFERED"], rows)


def _nodes(nodes: list[Json], now: float, marks: str) -> list[Text]:
    rows: list[list[str | Text]] = []
    planned = {
        node["name"]: "; ".join(
            f"{window['name']} {_window(window, now)}"
            for key in ("maintenance", "nextMaintenance")
            if (window := node.get(key))
        )
        for node in nodes
    }
    last = ["MAINTENANCE"] if any(planned.values()) else []
    for node in nodes:
        status = ", ".join(filter(None, (node.get("maintenance") and "maintenance", node["trouble"])))
        when = [planned[node["name"]] or "-"] if last else []
        rows += [
            [*row, *when]
            for row in _rows([node["name"], status or "ready"], node["resources"], "free", marks)
        ]
    return table(["NODE", "STATUS", "RESOURCE", "", "USED", "HELD", "FREE", *last], rows)


def render(report: Json, now: float, marks: str = BLOCKS) -> Text:
    reservations = []
    for each in report["reservations"]:
        reason = each["reason"] or each["phase"] or "-"
        lead = [each["name"], reason, each["node"] or "-", time_left(each["expiresAt"], now)]
        reservations += list(_rows(lead, each["resources"], "missing", marks))
    figures = ["RESOURCE", "", "USED", "HELD"]
    legend = zip(marks, ("used", "held idle", "free, or missing from a reservation"), STYLES, strict=True)
    booked, own = _bookings(report.get("bookings", []), now, marks), report.get("onlyNamespace")
    none = [text(f"No live bookings in namespace {own}." if own else "No live reservations.")]
    return paragraphs(
        _queues(report["queues"], marks),
        booked,
        _sets([each for each in report["sets"] if not (booked and each["booking"])], now, marks),
        table(["RESERVATION", "STATUS", "NODE", "TIME LEFT", *figures, "MISSING"], reservations)
        or ([] if own and booked else none),
        _unprotected(report.get("unprotected", [])),
        _nodes(report["nodes"], now, marks),
        _lending(report["lending"], marks),
        [Text("   ").join(Text.assemble((mark, style), f" {meaning}") for mark, meaning, style in legend)],
    )
