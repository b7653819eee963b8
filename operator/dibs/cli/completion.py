"""Shell completion. What cannot be looked up completes to nothing."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import typer

from dibs.cli import targets
from dibs.cli.errors import Failure
from dibs.cli.targets import Resource

if TYPE_CHECKING:
    from dibs.cli.connection import Connection

SECONDS = 3
Completer = Callable[[typer.Context, str], list[str]]


def _listed(ctx: typer.Context, resource: Resource) -> list[str]:
    import asyncio

    from dibs.cli import connection

    async def names(cluster: "Connection") -> list[str]:
        async with asyncio.timeout(SECONDS):
            items = await cluster.client.items(resource.path(cluster.namespace))
        return [item["metadata"]["name"] for item in items]

    given = ctx.params
    try:
        return connection.run(
            names, given.get("context"), given.get("kubeconfig"), given.get("namespace"), SECONDS
        )
    except (Failure, TimeoutError):
        return []


def _named(ctx: typer.Context, word: str, among: Sequence[Resource]) -> list[str]:
    return [name for each in among if each.answers_to(word) for name in _listed(ctx, each)]


def names_of(resource: Resource) -> Completer:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        return _listed(ctx, resource)

    return complete


def first_word(among: Sequence[Resource]) -> Completer:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        word, slash, _ = incomplete.partition("/")
        if not slash:
            return [each.word for each in among]
        return [f"{word}/{name}" for name in _named(ctx, word, among)]

    return complete


def bare_or_with_kind(among: Sequence[Resource]) -> Completer:
    """For an argument in which a bare name is of the first kind."""

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        return first_word(among)(ctx, incomplete) if "/" in incomplete else _listed(ctx, among[0])

    return complete


def second_word(among: Sequence[Resource]) -> Completer:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        return _named(ctx, ctx.params.get("target") or "", among)

    return complete


def context_names(ctx: typer.Context) -> list[str]:
    from dibs.cluster import contexts

    return list(contexts.namespaces(ctx.params.get("kubeconfig")))


namespace_names = names_of(targets.NAMESPACE)
node_names = names_of(targets.NODE)
queue_names = names_of(targets.QUEUE)
