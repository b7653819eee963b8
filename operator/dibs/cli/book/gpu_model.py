"""Finds a typed GPU model among those that the leader publishes."""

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
    return outlook.model_label, models.chosen(typed, outlook.models)
