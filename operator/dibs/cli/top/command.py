"""`dibs top`: where the capacity is."""

from contextlib import suppress
from typing import Annotated

import typer

from dibs.cli import completion, errors, options


def top(
    watch: Annotated[
        bool,
        typer.Option(
            "--watch",
            "-w",
            help="Redraw what fits the terminal once a second, until Ctrl-C. Piped, or with -o, print a "
            "whole report after each change.",
        ),
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Only this namespace's bookings, the reservations that its pods could own, and their "
            "nodes. The context's namespace is ignored.",
            autocompletion=completion.namespace_names,
        ),
    ] = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what is used, held idle and free. The figures are requests, per booking, reservation and node.

    MISSING is reserved but not held now. A set's USED counts the members that were used up or have owners,
    and WINDOW is its present or next window. The STATUS of a booking or set adds what is amiss with its
    confirmation, as in `Scheduled, Tentative` (`caveat` in JSON). Pods whose protection has ended have a
    table of their own (`unprotected`).

    A node has a row DRIVER/devices for each DRA driver, and a row for each DeviceClass that selects other
    devices than all of one driver's. MAINTENANCE has its present and its next window (`maintenance` and
    `nextMaintenance`). Nodes that lend by colocation come last.

    It needs the rights of `why`, and watch for --watch. With a Role alone, a team sees its bookings, how many
    owners overstay, and its unprotected pods. JSON then has `onlyNamespace`, and the other lists are empty.
    The team sees DRA devices if it may list its ResourceClaims and their templates.
    """
    from dibs.cli import connection
    from dibs.cli.top import screen

    with errors.reported(), suppress(KeyboardInterrupt):
        connection.run(
            lambda cluster: screen.show(cluster, namespace, output, watch), context, kubeconfig, namespace
        )
