"""Printing. Every string passes through `text`, so none is read as markup or reaches the terminal raw."""

import json
import sys
from collections.abc import Iterable, Sequence

import yaml
from rich.console import Console
from rich.text import Text

from dibs.api import Json
from dibs.cli.errors import printable
from dibs.cli.options import Format

ROWS = 20


def console() -> Console:
    return Console(force_terminal=sys.stdout.isatty(), soft_wrap=True)


def has_blocks(console: Console) -> bool:
    return console.is_terminal and console.encoding.startswith("utf")


def text(value: str | Text, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(value), style)


def table(head: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> list[Text]:
    """Columns as kubectl has them: never cut or folded, and left out when there are no rows."""
    if not rows:
        return []
    cells = [[text(title, "bold") for title in head], *([text(cell) for cell in row] for row in rows)]
    widths = [max(cell.cell_len for cell in column) + 3 for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = (cell + " " * (width - cell.cell_len) for cell, width in zip(row, widths, strict=True))
        lines.append(Text().join(padded))
        lines[-1].rstrip()
    return lines


def capped(head: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> list[Text]:
    more = [text(f"... and {len(rows) - ROWS} more; -o yaml lists all", "dim")] if len(rows) > ROWS else []
    return [*table(head, rows[:ROWS]), *more]


def paragraphs(*parts: Iterable[Text]) -> Text:
    return Text("\n\n").join(filter(None, (Text("\n").join(lines) for lines in parts)))


def dump(data: Json, form: Format) -> None:
    encoded = json.dumps(data, indent=2)
    if form is Format.YAML:
        # By way of JSON, so that shared parts do not become anchors.
        encoded = yaml.safe_dump(json.loads(encoded), sort_keys=False).rstrip("\n")
    print(encoded, flush=True)
