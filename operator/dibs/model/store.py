"""The records of one kind, merged from a watch and from the replies to dibs's own writes.

A reply is taken in at once, so that the next decision never repeats a write. The watch then brings
older versions of the same object, which are ignored.
"""

import logging
from collections.abc import Callable
from enum import StrEnum
from typing import Protocol, TypeVar, cast

from dibs.api import Json

log = logging.getLogger(__name__)


class Record(Protocol):
    @property
    def version(self) -> int: ...


R = TypeVar("R", bound=Record)


class Unread(StrEnum):
    """Why an optional kind is not listed."""

    ABSENT = "the cluster does not serve it"
    FORBIDDEN = "dibs may not read it"
    FAILING = "the API server fails to list it"


def by_uid(meta: Json) -> str:
    return str(meta["uid"])


def by_name(meta: Json) -> str:
    return f"{meta['namespace']}/{meta['name']}" if "namespace" in meta else str(meta["name"])


def changes(old: R | None, new: R | None) -> list[tuple[R, bool]]:
    """For an index: each record of a change, and whether to add it rather than remove it."""
    return [(each, present) for each, present in ((old, False), (new, True)) if each]


def latest(old: R | None, new: R | None) -> R:
    """The record that a change is about: the new one, or the one that was deleted."""
    return cast(R, new or old)


def _raise(key: str, error: Exception) -> None:
    raise error


class Store(dict[str, R]):
    """Read it as a dict. Change it only through its own methods, which tell the listeners."""

    def __init__(self, parse: Callable[[Json], R], key: Callable[[Json], str] = by_name) -> None:
        self.key = key
        self.parse = parse
        # Called with the old record, or None for a new object, and the new one, or None for a deletion.
        self.listeners: list[Callable[[R | None, R | None], None]] = []
        # Called with the key and what a listener has raised. If it returns, the other listeners go on.
        self.on_error: Callable[[str, Exception], None] = _raise
        self.listed = False  # whether the API server has listed the kind. If not, a miss proves nothing.
        self.unread: Unread | None = None
        self.missed = False  # set to have an absent kind asked for sooner, as an object of it seems to exist
        self.prefix = ""  # of the path at which the kind was listed, which has its version
        self.list_listeners: list[Callable[[], None]] = []  # called when `listed` or `unread` has changed
        self._deleted: dict[str, int] = {}
        self._watched = 0

    def observe(self, raw: Json, gone: bool = False) -> None:
        """Take in an event of the watch."""
        key, version = self.key(raw["metadata"]), int(raw["metadata"]["resourceVersion"])
        self._watched = max(self._watched, version)
        if not gone:
            self.take(raw)
            return
        self._deleted.pop(key, None)
        if key in self and self[key].version <= version:
            self.put(key, None, version)

    def has_watched(self, version: int) -> bool:
        """Whether the store has taken in every change up to this resourceVersion."""
        return self._watched >= version

    def assume(self, raw: Json) -> None:
        """Take in a reply, unless the watch has passed it and seen the object go."""
        if self.key(raw["metadata"]) in self or int(raw["metadata"]["resourceVersion"]) > self._watched:
            self.take(raw)

    def assume_gone(self, key: str) -> None:
        if key in self:
            self._deleted[key] = self[key].version
            self.put(key, None)

    def take(self, raw: Json) -> None:
        """Take in an item of a list."""
        key, version = self.key(raw["metadata"]), int(raw["metadata"]["resourceVersion"])
        old = self.get(key)
        if key in self._deleted or (old is not None and old.version >= version):
            return
        try:
            new = self.parse(raw)
        except Exception:
            # Pods and dibs's own kinds are always read. To forget a node, say, would end its reservations.
            what = "an object" if old is None else "a new version, and keeping the last, of an object"
            log.exception("Skipping %s that cannot be read: %s", what, by_name(raw["metadata"]))
            return
        self.put(key, new if old is None else self._merge(old, new), version)

    def keep_only(self, listed: set[str], version: int) -> None:
        """End a list that was made at this version: what it lacks was deleted, unless it is newer."""
        news = not self.listed
        self._watched, self.listed, self.unread = max(self._watched, version), True, None
        self._deleted = {key: at for key, at in self._deleted.items() if key in listed or at > version}
        for key in [key for key, row in self.items() if key not in listed and row.version <= version]:
            self.put(key, None)
        if news:
            self._tell_of_list()

    def unlist(self, why: Unread) -> None:
        """The objects of a kind that has gone have gone too. Any others are kept as they were last seen."""
        news = why is not self.unread
        self.listed, self.unread = False, why
        for key in list(self) if why is Unread.ABSENT else ():
            self.put(key, None)
        if news:
            self._tell_of_list()

    def _tell_of_list(self) -> None:
        for listener in self.list_listeners:
            try:
                listener()
            except Exception as error:
                self.on_error("as a whole", error)

    def _merge(self, old: R, new: R) -> R:
        return new

    def put(self, key: str, new: R | None, version: int | None = None) -> None:
        old = self.get(key)
        if new is None:
            del self[key]
        else:
            self[key] = new
        for listener in self.listeners:
            try:
                listener(old, new)
            except Exception as error:
                self.on_error(key, error)
