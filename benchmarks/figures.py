"""Figures and their targets, as a table and as JSON."""

import json
import operator
import os
import platform
import sys
from dataclasses import dataclass, field
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from dibs.sandbox import versions

RELATIONS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge, "over": operator.gt}


@dataclass
class Figure:
    name: str
    value: float
    unit: str = ""
    relation: str = ""  # a key of RELATIONS, if there is a target
    limit: float = 0

    @property
    def target(self) -> str:
        return self.relation and f"{self.relation} {self.limit:g} {self.unit}".strip()

    @property
    def met(self) -> bool | None:
        return RELATIONS[self.relation](self.value, self.limit) if self.relation else None


@dataclass
class Result:
    figures: list[Figure]
    samples: dict = field(default_factory=dict)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def show(part: str, result: Result) -> None:
    table = Table(part, "Figure", "Target", "", box=box.SIMPLE_HEAD)
    for each in result.figures:
        verdict = {True: "[green]met", False: "[red]missed", None: ""}[each.met]
        value = f"{each.value:.2f}" if isinstance(each.value, float) else each.value
        table.add_row(each.name, f"{value} {each.unit}", each.target, verdict)
    Console(width=110).print(table)


def save(path: Path, results: dict[str, Result], quick: bool) -> None:
    machine = {"cores": os.cpu_count(), "processor": platform.machine(), "python": platform.python_version()}
    parts = {
        part: {
            "figures": [
                {"name": f.name, "value": f.value, "unit": f.unit, "target": f.target or None, "met": f.met}
                for f in result.figures
            ],
            "samples": result.samples,
        }
        for part, result in results.items()
    }
    report = {"quick": quick, "kubernetes": versions.KUBERNETES, "machine": machine, "parts": parts}
    path.write_text(json.dumps(report, indent=2) + "\n")
