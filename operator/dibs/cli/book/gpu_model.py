"""Finds a typed GPU model among those that the leader publishes."""

from dibs.cli import models
from dibs.cli.calendar import reading
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure


async def find(cluster: Connection, typed: str) -> tuple[str, str]:
    """The node label that has the model, and its value."""
    outlook, _ = await reading.outlook(cluster)
    if outlook is None:
        raise Failure("the GPU models are not known, as dibs's calendar cannot be read. Is it running?", "model")
    return outlook.model_label, models.chosen(typed, outlook.models)
