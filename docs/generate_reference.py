"""Write docs/reference from the models, the commands, the chart and the metrics: `./dev generate`."""

import ast
import asyncio
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import typer.main
import yaml

from dibs.api import Json, crds, job_set, kueue, names, schemas
from dibs.api.kinds import Kind
from dibs.cli.main import app
from dibs.cluster.installation import Installation
from dibs.control.metrics import Metrics
from dibs.scheduling import conditions

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/reference"
CHART = ROOT / "charts/dibs"
# The pages of these kinds have the fields that later kinds share with them.
SHARED = {"template": "reservation", "owners": "reservation", "conditions": "reservation"}

Row = Sequence[str]


def prose(text: str) -> str:
    """Return the text on one line. Outside backticks, what Markdown would take for markup stays text."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(part if part.startswith("`") else re.sub(r"([*<\[])", r"\\\1", part) for part in parts)


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def table(head: Row, rows: Iterable[Row]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def page(title: str, source: str, *blocks: str) -> str:
    note = f"<!-- Generated from {source} by `./dev generate`. Do not edit. -->"
    return "\n\n".join([note, f"# {title}", *filter(None, blocks)]) + "\n"


def kind_page(kind: Kind) -> str:
    schema, name = schemas.structural(kind.model), kind.model.__name__
    short = "".join(f", short name `{short}`" for short in kind.short_names)
    scope = "namespaced" if kind.scope == "Namespaced" else "cluster-scoped"
    blocks = [f"`{kind.group}/{kind.version}`, {scope}{short}."]
    blocks += map(prose, (inspect.getdoc(kind.model) or "").split("\n\n"))
    for part, fields in schema["properties"].items():
        rows = field_rows(fields.get("items", fields), "", name.lower())
        blocks += [
            f"## {part}",
            prose(fields["description"]),
            table(("Field", "Type", "Default", "Meaning"), rows),
        ]
    return page(name, "operator/dibs/api", *blocks)


def field_rows(schema: Json, prefix: str, page_name: str) -> Iterator[Row]:
    for name, field in schema.get("properties", {}).items():
        required = "required" if name in schema.get("required", ()) else ""
        default = code(field["default"]) if "default" in field else required
        elsewhere = SHARED.get(name, page_name) != page_name
        link = f" Its fields are those of a [Reservation]({SHARED[name]}.md)." if elsewhere else ""
        yield code(prefix + name), type_of(field), default, prose(field["description"]) + link
        if not elsewhere:
            inner = f"{prefix}{name}{'[]' if 'items' in field else ''}."
            yield from field_rows(field.get("items", field), inner, page_name)


def type_of(field: Json) -> str:
    if choices := [choice for choice in field.get("enum", ()) if choice]:
        return ", ".join(map(code, choices))
    if "items" in field:
        return "list"
    if "additionalProperties" in field:
        return "map"
    return "time" if field.get("format") == "date-time" else field.get("type", "number or string")


def commands_page() -> str:
    group: Any = typer.main.get_command(app)
    commands = {name: command for name, command in group.commands.items() if not command.hidden}
    summaries = (
        (f"[`dibs {name}`](#dibs-{name})", prose(command.help.split("\n\n")[0]))
        for name, command in commands.items()
    )
    blocks = [
        "Each is also `kubectl dibs COMMAND`. [The command line](../cli.md) has what they share.",
        table(("Command", "What it does"), summaries),
    ]
    for name, command in commands.items():
        paragraphs = f"{command.help}\n\n{command.epilog or ''}".split("\n\n")
        context = typer.Context(command)
        rows = [flag_row(parameter, context) for parameter in command.params if not parameter.hidden]
        flags = table(("Argument or flag", "Default", "Meaning"), rows) if rows else ""
        blocks += [f"## dibs {name}", *map(prose, paragraphs), flags]
    return page("Commands and flags", "operator/dibs/cli", *blocks)


def flag_row(parameter: Any, context: typer.Context) -> Row:
    usage = code(parameter.get_help_record(context)[0])
    if parameter.required:
        default = "required"
    elif isinstance(parameter.show_default, str):
        default = prose(parameter.show_default)
    else:
        default = code(parameter.default) if parameter.default else ""
    return usage, default, prose(parameter.help or "")


def values_page() -> str:
    text = (CHART / "values.yaml").read_text()
    deployment = (CHART / "templates/deployment.yaml").read_text()
    settings = re.findall(r"name: (DIBS_\w+)\n\s+value: (.*)", deployment)
    variables = {
        path: code(variable) + (" (JSON)" if re.search(r"toJson|dibs\.strings", template) else "")
        for variable, template in settings
        for path in re.findall(r"\.Values\.([\w.]+)", template)
    }
    rows = (
        (code(path), default, variables.get(path, ""), prose(comment))
        for path, default, comment in value_rows(yaml.compose(text), yaml.safe_load(text), text.splitlines())
    )
    return page(
        "Chart values",
        "charts/dibs/values.yaml",
        "Helm refuses an unknown key or a wrong value. The chart passes values to the operator as "
        "environment variables, which you set yourself if you use `dibs run` without the chart.",
        table(("Value", "Default", "Variable", "Meaning"), rows),
        "The chart also sets `DIBS_NAMESPACE` to the release's namespace, `DIBS_HTTP_ADDRESS` (probes and "
        "metrics) to `:8080`, and `DIBS_WEBHOOK_ADDRESS` to `:9443`. Without the chart, both addresses are "
        "on `127.0.0.1`, and all else has the defaults above.",
    )


def value_rows(mapping: Any, values: Json, lines: list[str], prefix: str = "") -> Iterator[Row]:
    """Yield the path, default and comment of each value. A map is a group if its keys have comments."""

    def comment(key: Any) -> str:
        above = (line.strip() for line in reversed(lines[: key.start_mark.line]))
        own = [line.removeprefix("#") for line in takewhile(lambda line: line.startswith("#"), above)]
        return " ".join(reversed(own))

    for key, node in mapping.value:
        path, value = prefix + key.value, values[key.value]
        if isinstance(value, dict) and any(comment(inner) for inner, _ in node.value):
            if comment(key):
                yield path, "", comment(key)
            yield from value_rows(node, value, lines, f"{path}.")
        else:
            yield path, code(value), comment(key)


def metrics_page() -> str:
    metrics = Metrics(Installation().blank_cache(), leading=lambda: True)
    asyncio.run(metrics.count())
    rows = sorted(
        (code(name), kind, ", ".join(map(code, labels)), prose(meaning))
        for name, kind, labels, meaning in metric_families(metrics)
        if name.startswith("dibs_")
    )
    return page(
        "Metrics",
        "operator/dibs/control",
        "Each replica serves `/metrics` on port 8080. Only the leader reports on reservations, so sum over "
        "replicas. [Operate](../operate.md) says how to scrape them.",
        table(("Metric", "Type", "Labels", "Meaning"), rows),
    )


def metric_families(metrics: Metrics) -> Iterator[tuple[str, str, Row, str]]:
    """prometheus_client has the labels of a metric with no sample only in private attributes."""
    for collector in metrics.registry._collector_to_names:
        for family in collector.collect():
            labels = getattr(collector, "_labelnames", None) or getattr(family, "_labelnames", ())
            name = family.name + ("_total" if family.type == "counter" else "")
            yield name, family.type, labels, family.documentation


def described(owner: Any) -> Iterator[tuple[str, str, str]]:
    """Yield the section, value and docstring of each constant of a module or an enum that has a docstring.

    A section begins at a comment line, and has its first sentence as a title.
    """
    source = inspect.getsource(owner)
    tree: Any = ast.parse(source)
    comments = {number: line.strip() for number, line in enumerate(source.splitlines(), 1) if "# " in line}
    for statement, following in pairwise(tree.body if inspect.ismodule(owner) else tree.body[0].body):
        match statement, following:
            case ast.Assign(targets=[ast.Name(id=name)]), ast.Expr(value=ast.Constant(value=str(text))):
                above = (line for at, line in comments.items() if at < statement.lineno and line[0] == "#")
                yield [*above][-1][2:].split(".")[0], str(getattr(owner, name)), text


def sections(owner: Any, column: str) -> Iterator[str]:
    rows: dict[str, list[Row]] = {}
    for section, value, text in described(owner):
        rows.setdefault(section, []).append((code(value), prose(text)))
    for section, its_rows in rows.items():
        yield from (f"## {section}", table((column, "Meaning"), its_rows))


def files() -> dict[Path, str]:
    """Return every generated page, by its path."""
    pages = {kind.model.__name__.lower(): kind_page(kind) for kind in crds.KINDS} | {
        "commands": commands_page(),
        "values": values_page(),
        "metrics": metrics_page(),
        "annotations": page(
            "Labels and annotations",
            "operator/dibs/api",
            *(block for module in (names, kueue, job_set) for block in sections(module, "Key")),
        ),
        "reasons": page(
            "Reasons",
            "operator/dibs/scheduling/conditions.py",
            "The `reason` of a condition is one of these words, and its `message` has the details. "
            "Each new reason is also an Event, in the namespace `default` if the object has none. "
            "[Reservations](../reservations.md#status) has the reasons of pods that wait.",
            *sections(conditions.Reason, "Reason"),
        ),
    }
    return {FOLDER / f"{name}.md": text for name, text in pages.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        print(f"wrote {path.relative_to(ROOT)}")
