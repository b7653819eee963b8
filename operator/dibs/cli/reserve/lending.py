"""`--reclaim-within`, for `reserve` and `book`."""

from dibs.api import Json, names
from dibs.cli import errors, times
from dibs.scheduling.lending import terms


def annotations(reclaim_within: str | None) -> dict[str, str]:
    if reclaim_within is None:
        return {}
    if 0 < times.length("--reclaim-within", reclaim_within) <= terms.MARGIN_SECONDS:
        errors.warn(f"--reclaim-within: dibs needs {terms.MARGIN_SECONDS}s of it, so no pod can borrow")
    return {names.RECLAIM_WITHIN: times.for_manifest("--reclaim-within", reclaim_within)}


def added(manifest: Json, more: dict[str, str]) -> Json:
    meta = manifest["metadata"]
    return (
        {**manifest, "metadata": {**meta, "annotations": meta.get("annotations", {}) | more}}
        if more
        else manifest
    )
