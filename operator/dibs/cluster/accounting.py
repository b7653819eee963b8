"""The ConfigMaps that hold the records. Their names are fixed, so that a role can list them.

Day records are read only for the days before the present record's. So a write of the present is what
counts, and a leader that is killed after writing a day leaves nothing counted twice.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import TypeVar

from pydantic import ValidationError

from dibs.api import Json, names
from dibs.api.annotations import describe
from dibs.cluster import kinds
from dibs.cluster.client import Client, ignoring
from dibs.model.accounting.records import KEPT_DAYS, Day, Present

R = TypeVar("R", Day, Present)
PRESENT = "dibs-accounting"
DAYS = tuple(f"{PRESENT}-{number}" for number in range(KEPT_DAYS))
ENTRY = "record.json"


class Unreadable(Exception):
    pass


def name_of(day: date) -> str:
    """Each day takes the place of the one that is 90 days older."""
    return DAYS[(day - date(1970, 1, 1)).days % KEPT_DAYS]


@dataclass
class Archive:
    client: Client
    namespace: str
    # By name: each record as it was last read or written, compressed.
    copies: dict[str, bytes] = field(default_factory=dict)
    listeners: list[Callable[[], None]] = field(default_factory=list)  # called when a copy has changed
    # By name: the resourceVersion at the last read, or None if absent. No write replaces a record unread.
    _versions: dict[str, str | None] = field(default_factory=dict)

    async def present(self) -> Present | None:
        return await self._read(PRESENT, Present)

    async def replaced_present(self) -> Present | None:
        """The present record, if someone else has written it since this archive did, as a restore does."""
        known, text = self.copies.get(PRESENT), await self._fetch(PRESENT)
        if text is None or (known and zlib.decompress(known).decode() == text):
            return None
        return self._parse(PRESENT, text, Present)

    async def day(self, day: date) -> Day | None:
        found = await self._read(name_of(day), Day)
        return found if found and found.day == day else None

    async def write(self, days: list[Day], present: Present) -> int:
        """Safe to repeat. Return the size of the present record."""
        for each in days:
            await self._write(name_of(each.day), each.model_dump_json())
        await self._write(PRESENT, text := present.model_dump_json())
        return len(text)

    async def restore(self, name: str) -> bool:
        """Make the record again if it is gone and there is a copy, and return whether that was so."""
        if await self._fetch(name) is not None or name not in self.copies:
            return False
        text = zlib.decompress(self.copies[name]).decode()
        with ignoring(409):
            await self.client.create(kinds.CONFIG_MAPS.path(self.namespace), _manifest(name, text))
        return True

    def parse_copy(self, name: str, copy: bytes, model: type[R]) -> R:
        return self._parse(name, zlib.decompress(copy).decode(), model)

    async def _fetch(self, name: str) -> str | None:
        if (config_map := await self.client.find(kinds.CONFIG_MAPS.path(self.namespace, name))) is None:
            self._versions[name] = None
            return None
        text: str = config_map.get("data", {}).get(ENTRY, "")
        self._versions[name] = config_map.get("metadata", {}).get("resourceVersion", "")
        if name not in self.copies:
            self._keep_copy(name, text)
        return text

    async def _read(self, name: str, model: type[R]) -> R | None:
        return None if (text := await self._fetch(name)) is None else self._parse(name, text, model)

    def _parse(self, name: str, text: str, model: type[R]) -> R:
        try:
            return model.model_validate_json(text)
        except ValidationError as error:
            raise Unreadable(f"ConfigMap {self.namespace}/{name} cannot be read: {describe(error)}") from None

    async def _write(self, name: str, text: str) -> None:
        if name != PRESENT or name not in self._versions:
            await self._fetch(name)
        body = _manifest(name, text)
        if (version := self._versions.pop(name)) is None:
            await self.client.create(kinds.CONFIG_MAPS.path(self.namespace), body)
        else:
            body["metadata"]["resourceVersion"] = version
            await self.client.call("PUT", kinds.CONFIG_MAPS.path(self.namespace, name), body)
        self._keep_copy(name, text)

    def _keep_copy(self, name: str, text: str) -> None:
        self.copies[name] = zlib.compress(text.encode())
        for listener in self.listeners:
            listener()


def _manifest(name: str, text: str) -> Json:
    return {"metadata": {"name": name, "labels": names.MADE_BY_DIBS}, "data": {ENTRY: text}}
