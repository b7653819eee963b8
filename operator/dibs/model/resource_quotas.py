"""Slim records of ResourceQuotas."""

from typing import NamedTuple

from dibs.api import Json
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.classes import version_of
from dibs.model.devices.requests import OF_CLASS
from dibs.model.index import Index
from dibs.model.reservations import NATIVE
from dibs.model.store import Store, changes


class ResourceQuota(NamedTuple):
    version: int
    namespace: str
    name: str
    limit: Amounts  # the most that the namespace's pods can request together. Here, a zero is a limit

    @classmethod
    def parse(cls, raw: Json) -> "ResourceQuota":
        meta, spec = raw["metadata"], raw.get("spec") or {}
        return cls(version_of(raw), meta["namespace"], meta["name"], _limit(spec))


def _limit(spec: Json) -> Amounts:
    """A pod can escape any scope, but for NotBestEffort if it requests CPU or memory."""
    selected = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    scopes = {*(spec.get("scopes") or ()), *(expression["scopeName"] for expression in selected)}
    limit: dict[str, int] = {}
    for key, hard in amounts.parse(spec.get("hard")).items():
        resource = _resource(key)
        if resource and (not scopes or (scopes == {"NotBestEffort"} and resource in ("cpu", "memory"))):
            limit[resource] = min(hard, limit.get(resource, hard))
    return limit


def _resource(key: str) -> str:
    """The resource of a node that this key of a quota bounds, if any. No request exceeds its limit."""
    if key.startswith(("requests.", "limits.")):
        return key.partition(".")[2]
    if key in ("pods", "count/pods"):
        return "pods"
    return key if NATIVE.fullmatch(key) or key.endswith(OF_CLASS) else ""


class ResourceQuotaStore(Store[ResourceQuota]):
    def __init__(self) -> None:
        super().__init__(ResourceQuota.parse)
        self.in_namespace: Index[str, ResourceQuota] = Index()
        self.listeners.append(self._reindex)

    def _reindex(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        for quota, present in changes(old, new):
            self.in_namespace.put(quota.namespace, quota.name, quota, present)
