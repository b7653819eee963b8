"""The flags of `dibs report`."""

from enum import StrEnum
from typing import Annotated

import typer

from dibs.cli import completion, errors, options


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"
    YAML = "yaml"


def report(
    since: Annotated[
        str,
        typer.Option(
            help="A time ago, such as 24h or 7d, or a day, such as Monday. All of that UTC day counts."
        ),
    ] = "7d",
    until: Annotated[str, typer.Option(help="The last day to count, in the same form.")] = "today",
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Only this namespace, with its limits.",
            show_default="all, or the context's for a team",
            autocompletion=completion.namespace_names,
        ),
    ] = None,
    queue: Annotated[
        str | None, typer.Option(help="Only this queue.", autocompletion=completion.queue_names)
    ] = None,
    output: Annotated[
        Format | None,
        typer.Option("--output", "-o", help="Print each day's figures.", autocompletion=lambda: list(Format)),
    ] = None,
    release_namespace: Annotated[
        str | None,
        typer.Option(help="Where dibs keeps its records.", show_default="wherever dibs is, or dibs-system"),
    ] = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show reserved, used and idle resource-hours by GPU model, and how many windows started on time.

    An administrator sees every team. A team sees its own namespace, and its limits.
    """
    import time

    from dibs.cli import connection
    from dibs.cli.report import hours, period, reading, view

    with errors.reported():
        days = period.days(since, until, time.time())
        found = connection.run(
            lambda cluster: reading.read(cluster, days, release_namespace, with_limits=bool(namespace)),
            context,
            kubeconfig,
            namespace,
        )
        for warning in found.warnings:
            errors.warn(warning)
        view.show(hours.report(found, queue, namespace), output)
