"""Checks of what dibs is installed on and as: Kubernetes' version, the CRD, the settings and the leader."""

import asyncio
import re
import time
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, PydanticBaseSettingsSource, SettingsError

from dibs.api import crds, names
from dibs.cli.check.access import needing
from dibs.cli.check.findings import Finding, NotChecked, Result, lacking
from dibs.cli.errors import Failure
from dibs.cluster import installation, kinds, lease
from dibs.cluster.client import ApiError, Client
from dibs.control import preflight
from dibs.control.settings import Settings

CRDS = [f"{kind.plural}.{kind.group}" for kind in crds.KINDS]
OLDEST = (1, 30)
RENEWAL_SECONDS = 3 * lease.RENEW_SECONDS
POLL_SECONDS = 0.2


class Release(NamedTuple):
    settings: Settings  # the chart's defaults, where none are known
    installed: bool | None  # None if the user may not look

    def require_known(self) -> None:
        if self.installed is None:
            raise lacking("list deployments, for dibs's settings")

    def require_installed(self) -> None:
        self.require_known()
        if not self.installed:
            raise NotChecked("dibs is not installed yet")


async def find(client: Client, namespace: str, groups: dict[str, str]) -> Release:
    """A user who may not list all Deployments may still see dibs's own."""
    for scope in ("", namespace, names.RELEASE_NAMESPACE):
        try:
            found = await installation.discover(client, scope)
        except ApiError as error:
            if error.code != 403:
                raise
            continue
        if found.variables or not scope:
            return Release(settings_from(found.variables), bool(found.variables))
    return Release(settings_from({}), None if names.OWN_GROUP in groups else False)


def settings_from(variables: dict[str, str]) -> Settings:
    """As the operator reads them, with nothing from this process's own environment."""

    class Installed(Settings):
        @classmethod
        def settings_customise_sources(cls, *_: Any, **__: Any) -> tuple[PydanticBaseSettingsSource]:
            source = EnvSettingsSource(cls)
            source.env_vars = {name.lower(): value for name, value in variables.items()}
            return (source,)

    try:
        return Installed()
    except (ValidationError, SettingsError) as error:
        raise Failure(f"dibs's Deployment has a bad setting; mend it with helm upgrade: {error}") from error


def judge_version(version: str) -> Finding:
    if tuple(map(int, re.findall(r"[0-9]+", version)[:2])) < OLDEST:
        return Finding(
            Result.FAILED, f"Kubernetes {version} is too old", "Upgrade it to {}.{} or later".format(*OLDEST)
        )
    return Finding(Result.PASSED, f"Kubernetes {version}")


async def version(client: Client) -> list[Finding]:
    return [judge_version((await client.get("/version"))["gitVersion"])]


async def presence(release: Release) -> list[Finding]:
    release.require_known()
    where = f"installed in {release.settings.namespace}" if release.installed else "not installed yet"
    return [Finding(Result.PASSED, f"dibs is {where}")]


async def crd(client: Client, release: Release) -> list[Finding]:
    with needing("get customresourcedefinitions"):
        definitions = {name: await client.find(kinds.CRDS.path(name=name)) for name in CRDS}
    found, *others = (definitions[name] for name in preflight.NEWEST_FIELDS)
    if found is None and release.installed:
        return [Finding(Result.FAILED, f"{preflight.CRD} is missing", "Run helm upgrade, or apply crds/")]
    if found is None:
        return [Finding(Result.PASSED, f"nothing else defines {preflight.CRD}")]
    outdated = [each["metadata"]["name"] for each in (found, *others) if each and preflight.is_outdated(each)]
    faults = [f"{name} is that of an earlier release" for name in outdated]
    faults += (f"{name} is missing" for name, definition in definitions.items() if definition is None)
    if preflight.is_own(found) and faults:
        remedy = "helm upgrade updates it; with crds.install=false, apply crds/ before you upgrade"
        return [Finding(Result.WARNING, faults[0], remedy)]
    if preflight.is_own(found):
        return [Finding(Result.PASSED, f"{preflight.CRD} is dibs's")]
    remedy = "dibs cannot run beside Koordinator. Uninstall that; if it is gone already, apply dibs's crds/"
    return [Finding(Result.FAILED, f"{preflight.CRD} is not dibs's", remedy)]


async def leader(client: Client, release: Release) -> list[Finding]:
    """A renewal is waited for, as this machine's clock need not agree with the cluster's."""
    release.require_installed()
    namespace, deadline, first = release.settings.namespace, time.monotonic() + RENEWAL_SECONDS, None
    while time.monotonic() < deadline:
        with needing(f"get leases in {namespace}"):
            spec = (await client.find(kinds.LEASES.path(namespace, names.LEASE)) or {}).get("spec", {})
        if not spec.get("holderIdentity"):
            break
        if spec != (first := first or spec):
            return [Finding(Result.PASSED, f"{spec['holderIdentity'].partition(' ')[0]} leads")]
        await asyncio.sleep(POLL_SECONDS)
    remedy = f"See why with kubectl -n {namespace} describe pods, and in the log of deployment/dibs"
    return [Finding(Result.FAILED, "no replica leads, so nothing is reserved or handed over", remedy)]
