"""Finds the workloads above pods as the operator does, with as much as the user may list.

`why` warns where the operator cannot follow a chain, and still finds the pods if the user may list the kind
between. If the user may not list a kind that the operator follows, the pods join and `book` works, and `why`
says which kind may hide pods. The commands learn what the operator follows from the ConfigMap dibs-calendar,
and assume the defaults for a user who may not read it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dibs.api import Json, names
from dibs.cli import targets
from dibs.cli.connection import Connection
from dibs.cluster import kinds
from dibs.cluster.client import Client, ignoring
from dibs.cluster.informers import Informer, OptionalInformer
from dibs.model import Cache, Config, Pod, owner_matcher
from dibs.model.chains import controllers, gaps, published
from dibs.model.chains.controllers import BETWEEN, Controller, GroupKind
from dibs.model.chains.links import LONGEST, Chains, kind_of


class Found(NamedTuple):
    pods: list[Pod]  # those that have not finished, and are not being deleted
    doubt: str  # why there may be more, which the user cannot tell
    gap: str  # why the operator does not take them for the workload's


async def learn(client: Client, chains: Chains) -> None:
    """Follow what the operator follows. If the user cannot read that, the chart's defaults stand."""
    with ignoring(403, 404):
        config_map = await client.get(kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR))
        published.read(chains, (config_map.get("data") or {}).get(published.KEY, "[]"))


async def complete(
    client: Client, chains: Chains, namespace: str = ""
) -> tuple[list[Informer], list[GroupKind]]:
    """List each followed kind at which a chain ends. Return their informers, and those that were refused."""
    informers: list[Informer] = []
    refused: list[GroupKind] = []
    tried: set[GroupKind] = set()
    while due := {k for k in _ends(chains) - tried if not (chains.obstacle(k) or chains.stores[k].listed)}:
        tried.add(key := min(due))
        informer = OptionalInformer(
            client, kinds.of_controller(chains.followed[key]), chains.stores[key], lambda: None
        )
        informer.namespace, informer.only_metadata = namespace, chains.followed[key] in chains.watched
        await informer.list()
        informers += [informer] if informer.store.listed else []
        refused += [key] if chains.obstacle(key) else []
    return informers, refused


def _ends(chains: Chains) -> set[GroupKind]:
    return {kind for counts in chains.ends.values() for kind in counts}


async def _discover(client: Client, api_version: str, kind: str) -> list[Controller]:
    if controllers.API_VERSION.fullmatch(api_version):
        with ignoring(403, 404, 503):
            served = (await client.get(f"/apis/{api_version}"))["resources"]
            whole = (each for each in served if each["namespaced"] and "/" not in each["name"])
            return [Controller(api_version, kind, each["name"]) for each in whole if each["kind"] == kind]
    return []


async def pods_of(cluster: Connection, workload: Json, known: Iterable[Pod] | None = None) -> Found:
    """Through any kind that the user may list, even one that the operator does not follow.

    The namespace's pods are listed, unless they are among those that are `known`.
    """
    client, kind, meta = cluster.client, workload["kind"], workload["metadata"]
    cache, namespace = Cache(Config()), meta["namespace"]
    chains, rule = cache.chains, owner_matcher.parse({"controller": {"kind": kind, "name": meta["name"]}})
    if known is None:
        known = map(cache.pods.parse, await client.items(targets.POD.path(namespace)))
    for pod in known:
        if pod.namespace == namespace:
            cache.pods.put(pod.uid, pod)
    cache.pods.listed = True
    if kind not in BETWEEN:
        refused = await _explore(client, cache, namespace, GroupKind.of(workload["apiVersion"], kind))
    elif needed := {each.key for each in BETWEEN[kind]}:
        refused = needed.intersection((await complete(client, chains, namespace))[1])
    else:
        refused = set()

    live = [pod for pod in cache.pods.values() if not (pod.finished or pod.deleting)]
    own = [pod for pod in live if rule.matches(pod)]
    others = filter(None, (chains.walk(pod).end for pod in live if not rule.matches(pod)))
    hidden = sorted(
        f"{chains.followed[k].resource}.{k.group}" for k in refused.intersection(map(kind_of, others))
    )
    doubt = f"you cannot list {', '.join(hidden)}, so the {kind} may have more pods" if hidden else ""
    between = {step for pod in own for step in _below(chains, pod, kind)}
    return Found(own, doubt, await gap_of(client, kind, sorted(between)))


async def _explore(client: Client, cache: Cache, namespace: str, workload: GroupKind) -> set[GroupKind]:
    """Follow every kind at which a chain ends, but the workload's. Return those that were refused."""
    chains, asked, refused = cache.chains, {workload}, set()
    for _ in range(LONGEST):
        refused.update((await complete(client, chains, namespace))[1])
        ends = {kind_of(end): end for pod in cache.pods.values() if (end := chains.walk(pod).end)}
        if not (strange := ends.keys() - chains.followed.keys() - asked):
            break
        asked |= strange
        for key in sorted(strange):
            chains.follow(await _discover(client, ends[key].api_version, key.kind))
    return refused


def _below(chains: Chains, pod: Pod, workload: str) -> list[GroupKind]:
    """The kinds between the pod and its workload."""
    above = chains.walk(pod).above
    steps = [each.kind for each in above]
    return [kind_of(each) for each in above[: steps.index(workload)]] if workload in steps else []


async def gap_of(client: Client, workload: str, between: Sequence[GroupKind] = ()) -> str:
    """Why the operator would not recognise the pods of this kind of workload. Empty if it would."""
    if workload in controllers.BUILT_IN or not (between or BETWEEN.get(workload)):
        return ""
    await learn(client, operators := Cache(Config()).chains)
    return gaps.of_kind(operators, workload) or gaps.among(operators, workload, between)
