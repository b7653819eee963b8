"""Slim records of ResourceQuotas."""

from typing import NamedTuple

from dibs.api import Json
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.classes import version_of
from dibs.model.index import Index
from dibs.model.store import Store, changes


class ResourceQuota(NamedTuple):
    version: int
    namespace: str
    name: str
    hard: Amounts

    @classmethod
    def parse(cls, raw: Json) -> "ResourceQuota":
        meta, spec = raw["metadata"], raw.get("spec") or {}
        return cls(version_of(raw), meta["namespace"], meta["name"], amounts.parse(spec.get("hard")))


class ResourceQuotaStore(Store[ResourceQuota]):
    def __init__(self) -> None:
        super().__init__(ResourceQuota.parse)
        self.in_namespace: Index[str, ResourceQuota] = Index()
        self.listeners.append(self._reindex)

    def _reindex(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        for quota, present in changes(old, new):
            self.in_namespace.put(quota.namespace, quota.name, quota, present)
