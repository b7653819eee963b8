"""GPU models, as people type them."""

import re
from collections.abc import Collection

from dibs.cli.errors import Failure


def chosen(typed: str, known: Collection[str]) -> str:
    """The known model that is meant. Case does not matter, and a space may stand for a dash."""
    if typed.strip() in known:
        return typed.strip()
    if same := [model for model in known if _words(model) == _words(typed)]:
        return min(same)
    others = f"only {', '.join(sorted(known))}" if known else "and dibs knows of none on this cluster"
    raise Failure(f'--model: there is no GPU model "{typed.strip()}", {others}', field="model")


def _words(text: str) -> list[str]:
    return re.split(r"[-_\s]+", text.strip().casefold())
