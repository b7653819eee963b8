"""The report of `dibs calendar`, for people."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from rich.text import Text

from dibs.api import Json, quantities
from dibs.cli import times
from dibs.cli.errors import Failure
from dibs.cli.output import capped, paragraphs, text
from dibs.cli.top.view import rounded
from dibs.model import pods
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Use
from dibs.model.schedules import Span
from dibs.scheduling.conditions import Reason

WIDTH = 91
NAMED_NODES = 3
CELLS_A_DAY = (48, 24, 12, 8, 6, 4, 3, 2, 1)
# From none of the cluster to all of it. Only none gets the first mark, and only all the last.
BLOCKS, ASCII = "·▁▂▃▄▅▆▇█", ".123456789#"


def choose(report: Json, resource: str | None) -> str:
    """By default a device that is booked, or else one that the nodes have."""
    booked = dict.fromkeys(name for each in report["windows"] for name in each["resources"])
    known = list(dict.fromkeys([*booked, *report["capacity"]]))
    if resource and resource not in known:
        raise Failure(f'--resource: there is no "{resource}", only {", ".join(known) or "an empty calendar"}')
    devices = sorted(
        (name for name in known if "/" in name),
        key=lambda name: (name not in booked, "gpu" not in name, name.endswith("/devices")),
    )
    return resource or next(iter(devices), "cpu")


def render(report: Json, midnights: Sequence[float], resource: str, marks: str = BLOCKS) -> Text:
    return paragraphs(
        _chart(report, midnights, resource, marks),
        [*_windows(report["windows"] + report["others"]), *_scope(report), *_model_scope(report)],
        _maintenance(report["maintenance"]) or _down(report["down"], resource),
        _free(report, resource) if resource in report["capacity"] else [],
        _unknown(report),
    )


def _scope(report: Json) -> list[Text]:
    """What the list of windows leaves out, or that it is empty."""
    if not (namespace := report["onlyNamespace"]):
        return [] if report["windows"] else [text("Nothing is booked in these days.")]
    own = (
        "These are the bookings of namespace {}"
        if report["windows"]
        else "Namespace {} has no booking in these days"
    )
    if report["others"]:
        listed = f"Of teams other than {namespace}, only those whose queue shows its holders are listed"
        return [text(f"{listed}. All count against what is free.")]
    return [text(f"{own.format(namespace)}. Other teams' are not listed, but count against what is free.")]


def _model_scope(report: Json) -> list[Text]:
    if not (model := report["onlyModel"]):
        return []
    return [text(f"This is only about {model}. A booking for any model counts where it is placed.")]


def _mixed(report: Json, resource: str) -> list[Json]:
    """The models that have the resource, unless one has all of it."""
    parts = [part for part in report["models"] if resource in part["capacity"]]
    return [part for part in parts if part["capacity"][resource] != report["capacity"].get(resource)]


def _unknown(report: Json) -> list[Text]:
    known = pods.timestamp(report["freeKnownUntil"] or report["to"])
    if known >= pods.timestamp(report["to"]):
        return []
    return [
        text(f"What is free is published only until {times.shown(known)}. `dibs book` answers for any day.")
    ]


def _span(part: Json) -> Span:
    return pods.timestamp(part["start"]), pods.timestamp(part["end"])


def _amount(part: Json, resource: str, key: str = "resources") -> int:
    return quantities.parse(part[key].get(resource, 0))


def _amounts(steps: list[Json], resource: str, key: str = "resources") -> list[tuple[Span, int]]:
    return [(_span(step), _amount(step, resource, key)) for step in steps]


def _team(window: Json) -> str:
    return str(window["namespace"] or (f"queue {window['queue']}" if window["queue"] else "(no queue)"))


def _chart(report: Json, midnights: Sequence[float], resource: str, marks: str) -> list[Text]:
    days = len(midnights) - 1
    count = next((each for each in CELLS_A_DAY if days * (each + 1) <= WIDTH), 1)
    edges = [a + (b - a) * n / count for a, b in pairwise(midnights) for n in range(count)] + [midnights[-1]]
    booked: dict[str, list[Use]] = defaultdict(list)
    for each in report["windows"] + report["others"]:
        if (each["confirmed"] or each["tentative"]) and (amount := _amount(each, resource)):
            booked[_team(each) + " (tentative)" * each["tentative"]].append(
                Use(*_span(each), {resource: amount}, "")
            )
    now = pods.timestamp(report["from"])
    rows = [(team, _most(uses, resource, edges, now), "yellow") for team, uses in sorted(booked.items())]
    down = _amounts(report["down"], resource)
    if any(amount for _, amount in down):
        rows.append(("(down)", [max(cell, default=None) for cell in _by_cell(down, edges)], "red"))
    if resource in report["capacity"]:
        free, in_use = (_amounts(report["free"], resource, key) for key in ("firm", "tentative"))
        if any(amount for _, amount in in_use):
            rows.append(("(in use)", [max(cell, default=None) for cell in _by_cell(in_use, edges)], "dim"))
        rows.append(("(free)", [min(each, default=None) for each in _by_cell(free, edges)], "green"))
    wholes = {}  # by the label of a model's row
    for part in _mixed(report, resource):
        label, cells = f"(free {part['model']})", _by_cell(_amounts(part["free"], resource, "firm"), edges)
        rows.append((label, [min(cell, default=None) for cell in cells], "green"))
        wholes[label] = quantities.parse(part["capacity"][resource])
    if not rows:
        return []
    most = max(value or 0 for _, values, _ in rows for value in values)
    whole = max(quantities.parse(report["capacity"].get(resource, 0)), most)
    margin, gap = max(len(label) for label, _, _ in rows) + 2, " " if count > 1 else ""
    lines = [text(" " * margin + _heading(midnights[:-1], count + len(gap)), "bold")]
    for label, values, style in rows:
        row = "".join(_mark(value, wholes.get(label, whole), marks) for value in values)
        drawn = gap.join(row[day * count : (day + 1) * count] for day in range(days))
        lines.append(text(label.ljust(margin)) + text(drawn.rstrip(), style))
    size = rounded(resource, quantities.show(resource, whole))
    scale = f"{marks[0]} is none, {marks[1]} to {marks[-2]} a part, and {marks[-1]} all {size} of {resource}"
    scale += ", or in a model's row all of that model" if wholes else ""
    return [*lines, text(f"Each mark is {times.duration(86400 // count)}: {scale}", "dim")]


def _by_cell(parts: Sequence[tuple[Span, int]], edges: Sequence[float]) -> list[list[int]]:
    cells: list[list[int]] = [[] for _ in edges[1:]]
    for (start, end), value in parts:
        for cell in cells[max(bisect_right(edges, start) - 1, 0) : bisect_left(edges, end)]:
            cell.append(value)
    return cells


def _most(uses: list[Use], resource: str, edges: Sequence[float], now: float) -> list[int | None]:
    """For each cell. None for one that is past."""
    steps = pairwise(occupancy.steps(uses))
    parts = [((start, end), taken.get(resource, 0)) for (start, taken), (end, _) in steps]
    cells = zip(_by_cell(parts, edges), edges[1:], strict=True)
    return [max(values, default=0) if end > now else None for values, end in cells]


def _mark(value: int | None, whole: int, marks: str) -> str:
    if value is None:
        return " "
    if not value or value >= whole:
        return marks[-1 if value else 0]
    return marks[min(max(round(value / whole * (len(marks) - 1)), 1), len(marks) - 2)]


def _heading(midnights: Sequence[float], width: int) -> str:
    """Each day's name, or where the days are narrow, that of every few."""
    every = -(-len("Mon 28 Dec ") // width)
    titles = (f"{datetime.fromtimestamp(each):%a %d %b}" for each in midnights[::every])
    return "".join(title.ljust(every * width) for title in titles).rstrip()


def _windows(windows: list[Json]) -> list[Text]:
    with_models = any(each["model"] for each in windows)
    rows: list[list[str | Text]] = [
        [
            _team(each),
            each["name"],
            *map(times.shown, _span(each)),
            ", ".join(f"{name} {value}" for name, value in each["resources"].items()),
            *[each["model"] or "any"] * with_models,
            _status(each),
        ]
        for each in sorted(windows, key=lambda each: each["start"])
    ]
    return capped(["TEAM", "NAME", "START", "END", "AMOUNT", *["MODEL"] * with_models, "STATUS"], rows)


def _status(window: Json) -> Text:
    if window["confirmed"]:
        return text(window["reason"])
    if window["tentative"]:
        return text(", ".join(dict.fromkeys((Reason.TENTATIVE, window["reason"]))), "yellow")
    return text(f"not confirmed: {window['reason'] or '-'}", "red")


def _maintenance(windows: list[Json]) -> list[Text]:
    rows = [[window["name"], *map(times.shown, _span(window)), node_names(window)] for window in windows]
    return capped(["MAINTENANCE", "START", "END", "NODES"], rows)


def node_names(window: Json) -> str:
    """The first few nodes of a maintenance window, and how many more it has."""
    named, more = window["nodes"][:NAMED_NODES], window["nodeCount"] - NAMED_NODES
    return (", ".join(named) or "none") + (f" and {more} more" if more > 0 else "")


def _down(steps: list[Json], resource: str) -> list[Text]:
    """What maintenance takes, for a user who may not list the windows."""
    runs = _runs([step for step in steps if _amount(step, resource)], ["resources"], resource)
    return capped(["DOWN", "FROM", "TO"], runs)


def _free(report: Json, resource: str) -> list[Text]:
    """On a mixed cluster, the rows of each model follow those of the whole."""
    in_use = any(_amount(step, resource, "tentative") for step in report["free"])
    columns = {"FREE": "firm", "IN USE": "tentative"} if in_use else {"FREE": "firm"}
    titles, keys = [*columns, "FROM", "TO"], list(columns.values())
    if models := _mixed(report, resource):
        parts = [("(all)", report["free"]), *((part["model"], part["free"]) for part in models)]
        tables = (
            capped(["MODEL", *titles], [[model, *row] for row in _runs(steps, keys, resource)])
            for model, steps in parts
        )
        lines = [line for table in tables for line in (text(""), *table)][1:]
    else:
        lines = capped(titles, _runs(report["free"], keys, resource))
    note = "IN USE is not booked, but has pods on it that dibs may not evict. A booking of it is tentative."
    return [*lines, *[text(note, "dim")] * in_use]


def _runs(steps: list[Json], keys: list[str], resource: str) -> list[list[str]]:
    """One row for each unbroken time in which the amounts under these keys stay the same."""
    runs: list[tuple[list[str], float, float]] = []
    for step in steps:
        amount, (start, end) = [rounded(resource, step[key][resource]) for key in keys], _span(step)
        if runs and (runs[-1][0], runs[-1][2]) == (amount, start):
            start = runs.pop()[1]
        runs.append((amount, start, end))
    return [[*amount, times.shown(start), times.shown(end)] for amount, start, end in runs]
