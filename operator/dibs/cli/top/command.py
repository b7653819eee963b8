"""`dibs top`: where the capacity is."""

from contextlib import suppress
from typing import Annotated

import typer

from dibs.cli import completion, errors, options


def top(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Only this namespace's bookings, the reservations that its pods could own, and their nodes.",
            autocompletion=completion.namespace_names,
        ),
    ] = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what is used, held idle and free. The figures are requests, per booking, reservation and node."""
    from dibs.cli import connection
    from dibs.cli.top import screen

    with errors.reported(), suppress(KeyboardInterrupt):
        connection.run(
            lambda cluster: screen.show(cluster, namespace, output, watch), context, kubeconfig, namespace
        )
