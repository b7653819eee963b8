"""The ConfigMaps that hold the records. Their names are fixed, so that a role can list them.

Day records are read only for the days before the present record's. So a write of the present is what
counts, and a leader that is killed after writing a day leaves nothing counted twice.
"""

from dataclasses import dataclass
from datetime import date
from typing import TypeVar

from pydantic import ValidationError

from dibs.api import names
from dibs.api.annotations import describe
from dibs.cluster import kinds
from dibs.cluster.client import Client, ignoring
from dibs.model.accounting.records import KEPT_DAYS, Day, Present

R = TypeVar("R", Day, Present)
PRESENT = "dibs-accounting"
ENTRY = "record.json"


class Unreadable(Exception):
    pass


def name_of(day: date) -> str:
    """Each day takes the place of the one that is 90 days older."""
    return f"{PRESENT}-{(day - date(1970, 1, 1)).days % KEPT_DAYS}"


@dataclass
class Archive:
    client: Client
    namespace: str

    async def present(self) -> Present | None:
        return await self._read(PRESENT, Present)

    async def day(self, day: date) -> Day | None:
        found = await self._read(name_of(day), Day)
        return found if found and found.day == day else None

    async def write(self, days: list[Day], present: Present) -> int:
        """Safe to repeat. Return the size of the present record."""
        for each in days:
            await self._write(name_of(each.day), each.model_dump_json())
        await self._write(PRESENT, text := present.model_dump_json())
        return len(text)

    async def _read(self, name: str, model: type[R]) -> R | None:
        if (found := await self.client.find(kinds.CONFIG_MAPS.path(self.namespace, name))) is None:
            return None
        try:
            return model.model_validate_json(found.get("data", {}).get(ENTRY, ""))
        except ValidationError as error:
            raise Unreadable(f"ConfigMap {self.namespace}/{name} cannot be read: {describe(error)}") from None

    async def _write(self, name: str, text: str) -> None:
        body = {"metadata": {"name": name, "labels": names.MADE_BY_DIBS}, "data": {ENTRY: text}}
        with ignoring(404):
            await self.client.call("PUT", kinds.CONFIG_MAPS.path(self.namespace, name), body)
            return
        await self.client.create(kinds.CONFIG_MAPS.path(self.namespace), body)
