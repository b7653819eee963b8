"""Checks of Kueue's set-up: whether it lets dibs's own pods be, and lets a booked Job into its booking.

With manageJobsWithoutQueueName, a managedJobsNamespaceSelector that takes in one of dibs's namespaces fails
the check: Kueue would hold back the operator, its uninstall Job and every hold. Kueue's pod webhook covers
them by default, which warns: while Kueue is down, nothing can be held or handed over. An AdmissionCheck of
dibs that is not Active fails.
"""

from collections.abc import Awaitable

import yaml

from dibs.api import Json, selectors
from dibs.api.kueue import API_VERSION, GROUP
from dibs.cli.check import cluster_queues
from dibs.cli.check.access import needing
from dibs.cli.check.findings import Finding, NotChecked, Result
from dibs.cli.check.release import Release
from dibs.cli.check.surroundings import CACHED
from dibs.cluster import kinds
from dibs.cluster.client import Client

API = f"/apis/{API_VERSION}"
NAME_LABEL = "kubernetes.io/metadata.name"
POD_WEBHOOK = "mpod.kb.io"
# Kueue's installers put one prefix before both names.
WEBHOOKS, CONFIG_MAP = "-mutating-webhook-configuration", "-manager-config"
CONFIG_KEY = "controller_manager_config.yaml"

Namespaces = dict[str, dict[str, str]]  # the labels of each


async def set_up(client: Client, release: Release, groups: dict[str, str]) -> list[Finding]:
    if GROUP not in groups:
        return [Finding(Result.PASSED, "no sign of Kueue")]
    return [*await _or_why_not(_queues(client, release)), *await _or_why_not(_reach(client, release))]


async def _or_why_not(check: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        return await check
    except NotChecked as error:
        return [error.finding]


async def _queues(client: Client, release: Release) -> list[Finding]:
    if not await client.find(API):
        message = f"Kueue does not serve {API_VERSION}, so it admits workloads without asking dibs"
        return [Finding(Result.WARNING, message, "Upgrade Kueue to 0.15 or later")]
    listed = []
    for plural in ("clusterqueues", "localqueues", "resourceflavors", "admissionchecks"):
        with needing(f"list {plural}.{GROUP}"):
            listed.append(await client.items(f"{API}/{plural}"))
    queues, local_queues, flavors, checks = listed
    findings = cluster_queues.judge(queues, local_queues, flavors, checks)
    if release.installed:
        with needing("list reservationqueues"):
            own = await client.items(kinds.QUEUES.path())
        findings += cluster_queues.inactive(checks) + cluster_queues.unlisted(
            queues, local_queues, checks, own
        )
    return findings


async def _reach(client: Client, release: Release) -> list[Finding]:
    release.require_known()
    namespaces = {}
    for name in (release.settings.namespace, release.settings.holds_namespace):
        with needing("get namespaces"):
            found = await client.find(kinds.NAMESPACES.path(name=name))
        namespaces[name] = found["metadata"]["labels"] if found else {NAME_LABEL: name}
    with needing("list mutatingwebhookconfigurations"):
        configurations = await client.items(kinds.MUTATING_WEBHOOKS.path())
    hooks = {
        each["metadata"]["name"].removesuffix(WEBHOOKS): hook
        for each in configurations
        for hook in each.get("webhooks", ())
        if hook["name"] == POD_WEBHOOK
    }
    prefix, hook = next(iter(hooks.items()), ("kueue", None))
    with needing("list configmaps, for Kueue's configuration"):
        selector = f"metadata.name={prefix}{CONFIG_MAP}"
        maps = await client.items(kinds.CONFIG_MAPS.path(), fieldSelector=selector, **CACHED)
    return [judge_configuration(maps, namespaces), *(judge_webhook(hook, namespaces) if hook else ())]


def judge_configuration(maps: list[Json], namespaces: Namespaces) -> Finding:
    both = " and ".join(namespaces)
    remedy = f"See that its managedJobsNamespaceSelector leaves out {both}"
    texts = [text for each in maps if (text := each.get("data", {}).get(CONFIG_KEY))]
    try:
        configuration = yaml.safe_load(texts[0]) if len(texts) == 1 else None
    except yaml.YAMLError:
        configuration = None
    if not isinstance(configuration, dict):
        return Finding(Result.NOT_CHECKED, "found no single, readable ConfigMap of Kueue's manager", remedy)
    managed = _selected(configuration.get("managedJobsNamespaceSelector"), namespaces)
    if managed and configuration.get("manageJobsWithoutQueueName"):
        message = f"with manageJobsWithoutQueueName, Kueue holds back dibs's own pods in {managed}"
        return Finding(Result.FAILED, message, remedy)
    return Finding(Result.PASSED, f"Kueue holds back nothing of dibs's in {both}")


def judge_webhook(hook: Json, namespaces: Namespaces) -> list[Finding]:
    reached = _selected(hook.get("namespaceSelector"), namespaces)
    # An objectSelector may well spare pods that name no queue.
    if not reached or hook.get("failurePolicy") == "Ignore" or hook.get("objectSelector"):
        return []
    return [
        Finding(
            Result.WARNING,
            f"while Kueue is down, its webhook refuses dibs's own pods in {reached}",
            f"Leave {reached} out of the namespaceSelector of Kueue's webhooks. "
            "Its Helm chart takes that from managedJobsNamespaceSelector",
        )
    ]


def _selected(selector: Json | None, namespaces: Namespaces) -> str:
    parsed = selectors.parse(selector or {})
    return " and ".join(name for name, labels in namespaces.items() if selectors.matches(parsed, labels))
