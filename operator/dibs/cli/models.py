"""GPU models, as people type them."""

import re
from collections.abc import Collection

from dibs.cli.errors import Failure


def chosen(typed: str, known: Collection[str]) -> str:
    """The known model that is meant: by its name in any case, or by words that no other has, such as h100."""
    if (typed := typed.strip()) in known:
        return typed
    words, listed = _words(typed), sorted(known)
    same = [model for model in listed if _words(model) == words]
    meant = same or [model for model in listed if words and set(words) <= set(_words(model))]
    if len(meant) == 1:
        return meant[0]
    if meant:
        raise Failure(f'the GPU model "{typed}" could be {" or ".join(meant)}', field="model")
    others = f"only {', '.join(listed)}" if listed else "and dibs knows of none on this cluster"
    raise Failure(f'there is no GPU model "{typed}", {others}', field="model")


def _words(text: str) -> list[str]:
    return re.findall(r"[^-_\s]+", text.casefold())
