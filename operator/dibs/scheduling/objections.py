"""Why a pod cannot go somewhere."""

from collections.abc import Sequence
from typing import NamedTuple

from dibs.api import quantities
from dibs.model import amounts


class Objection(NamedTuple):
    summary: str  # reads on after "node-1 is", "2 are" or "2"
    detail: str = ""
    left: int = 0  # of objections with one summary, the nearest miss is shown
    domain: tuple[str, str] | None = None  # a node label that every node with this objection shares
    passing: bool = False  # it will most likely be gone in a moment

    def __str__(self) -> str:
        return f"{self.summary} ({self.detail})" if self.detail else self.summary


def short(resource: str, needs: int, left: int) -> Objection:
    if resource == "cpu" and (needs % amounts.ONE or left % amounts.ONE):
        figures = f"{needs}m", f"{left}m"
    else:
        figures = quantities.show(resource, needs), quantities.show(resource, left)
    return Objection(f"short of {resource}", "needs {}, {} left".format(*figures), left)


def summarize(objections: Sequence[Objection]) -> str:
    if not objections:
        return "no reservation has this pod among its owners"
    groups: dict[str, list[Objection]] = {}
    for each in objections:
        groups.setdefault(each.summary, []).append(each)
    ordered = sorted(groups.values(), key=lambda group: (-len(group), group[0].summary))
    parts = [f"{len(group)} {max(group, key=lambda each: (each.left, each.detail))}" for group in ordered]
    return f"0/{len(objections)} reservations fit: {', '.join(parts)}"
