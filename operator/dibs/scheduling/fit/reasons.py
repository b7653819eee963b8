"""Why a pod cannot go somewhere."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from dibs.api import quantities
from dibs.model import Pod, amounts


class UnfitReason(NamedTuple):
    summary: str  # reads on after "node-1 is", "2 are" or "2"
    detail: str = ""
    left: int = 0  # of reasons with one summary, the nearest miss is shown
    domain: tuple[str, str] | None = None  # a node label that every node with this reason shares
    transient: bool = False  # it will most likely be gone in a moment
    # If the detail names a pod: its namespace, and the detail for a team of any other.
    private: tuple[str, str] | None = None

    def __str__(self) -> str:
        return f"{self.summary} ({self.detail})" if self.detail else self.summary

    def seen_from(self, namespace: str) -> "UnfitReason":
        """The reason for a team that may learn only the names in its own namespace."""
        if self.private and self.private[0] != namespace:
            return self._replace(detail=self.private[1], private=None)
        return self


def beside(pod: Pod, summary: str, before_name: str = "") -> UnfitReason:
    """A reason that names the pod in the way."""
    unnamed = f"{before_name}a pod of another namespace"
    return UnfitReason(summary, before_name + pod.title, private=(pod.namespace, unnamed))


def short(resource: str, needs: int, left: int) -> UnfitReason:
    if resource == "cpu" and (needs % amounts.ONE or left % amounts.ONE):
        figures = f"{needs}m", f"{left}m"
    else:
        figures = quantities.show(resource, needs), quantities.show(resource, left)
    return UnfitReason(f"short of {resource}", "needs {}, {} left".format(*figures), left)


def summarize(reasons: Mapping[UnfitReason, int]) -> str:
    """`reasons` has the number of reservations for each."""
    if not reasons:
        return "no reservation has this pod among its owners"
    counts: Counter[str] = Counter()
    for each, count in reasons.items():
        counts[each.summary] += count
    nearest = {each.summary: each for each in sorted(reasons, key=lambda each: (each.left, each.detail))}
    parts = [f"{counts[key]} {nearest[key]}" for key in sorted(counts, key=lambda key: (-counts[key], key))]
    return f"0/{counts.total()} reservations fit: {', '.join(parts)}"
