"""Finds a typed GPU model among those that the leader publishes."""

import re
from collections.abc import Collection

from pydantic import ValidationError

from dibs.api import names
from dibs.cli import models
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cluster import kinds
from dibs.model.bookings.outlook import KEY, Outlook


async def find(cluster: Connection, typed: str) -> tuple[str, str]:
    """The node label that has the model, and its value."""
    found = await cluster.client.find(kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR))
    try:
        outlook = Outlook.model_validate_json((found or {})["data"][KEY])
    except (KeyError, ValidationError):
        raise Failure("dibs has not published the GPU models. Is it running?", "model") from None
    return outlook.model_label, _meant(typed, outlook.models)


def _meant(typed: str, known: Collection[str]) -> str:
    """A part counts only in whole words, so that A10 is never taken for A100."""
    try:
        return models.chosen(typed, known)
    except Failure as error:
        unknown = str(error).removeprefix("--model: ")
    found = sorted(model for model in known if f"-{_dashed(typed)}-" in f"-{_dashed(model)}-")
    if len(found) == 1:
        return found[0]
    ambiguous = f'the GPU model "{typed.strip()}" is ambiguous: {" or ".join(found)}'
    raise Failure(ambiguous if found else unknown, "model")


def _dashed(text: str) -> str:
    return re.sub(r"[-_\s]+", "-", text.strip().casefold())
