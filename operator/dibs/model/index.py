"""Records grouped by a key."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")
NONE: Mapping[str, Any] = MappingProxyType({})


class Index(Generic[K, V]):
    """Groups of records by uid, in the order of their arrival. An empty group takes no memory."""

    def __init__(self) -> None:
        self._groups: dict[K, dict[str, V]] = {}

    def __getitem__(self, key: K) -> Mapping[str, V]:
        return self._groups.get(key, NONE)

    def __iter__(self) -> Iterator[K]:
        return iter(self._groups)

    def add(self, key: K, uid: str, value: V) -> None:
        self._groups.setdefault(key, {})[uid] = value

    def remove(self, key: K, uid: str) -> None:
        if (group := self._groups.get(key)) is not None:
            group.pop(uid, None)
            if not group:
                del self._groups[key]

    def drop(self, key: K) -> None:
        self._groups.pop(key, None)

    def put(self, key: K, uid: str, value: V, present: bool) -> None:
        if present:
            self.add(key, uid, value)
        else:
            self.remove(key, uid)
