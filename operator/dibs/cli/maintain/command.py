"""`dibs maintain`: take nodes out of the calendar for a time, and say whom that displaces."""

import secrets
import time
from typing import Annotated

import typer

from dibs.cli import completion, errors, options, targets, times
from dibs.cli.errors import Failure


def maintain(
    length: Annotated[str, typer.Option("--for", metavar="LENGTH", help="How long, such as 8h or 2d.")],
    nodes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NODE]...", help="The nodes, by name.", autocompletion=completion.node_names),
    ] = None,
    node_selector: Annotated[
        list[str] | None,
        typer.Option(
            "--node-selector", "-l", metavar="KEY=VALUE", help="A label of the nodes, in place of names."
        ),
    ] = None,
    at: options.Start = None,
    title: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="What to call it. By default, maintenance- and a random suffix."
        ),
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="LENGTH", help="How long to wait for the moves.")] = "30s",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show who would move or be displaced, and change nothing.")
    ] = False,
    allow_missing: Annotated[
        bool,
        typer.Option(
            "--allow-missing",
            help="Accept a name or a selector that matches no node yet, which is otherwise an error.",
        ),
    ] = False,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Plan downtime for nodes. Bookings and idle reservations move ahead of it. It drains nothing.

    It waits until all that can move has moved, and lists who has moved and who is displaced. The
    MaintenanceWindow stays whatever the outcome, so the command succeeds even if someone is displaced or dibs
    does not answer in time. With -o it prints the object, or with --dry-run `maintenanceWindow`, `nodes`,
    `warning`, `moved` and `displaced`.

    It needs create and get on maintenancewindows, and list on nodes unless with --allow-missing. To tell who
    has moved it needs the rights of `why`. --dry-run needs those too, and list on sets and
    maintenancewindows.
    """
    with errors.reported():
        from dibs.cli import connection
        from dibs.cli.book.drafting import pairs
        from dibs.cli.maintain import steps, view

        if bool(nodes) == bool(node_selector):
            raise Failure("give either the names of nodes, or --node-selector")
        duration, patience = times.length("--for", length), times.length("--timeout", timeout)
        start, zone = times.start_of_window(at, duration)
        node_names = [targets.checked(node.removeprefix("node/")) for node in nodes or ()]
        labels = pairs("--node-selector", node_selector or (), "rack=r12")
        for key, value in labels.items():
            if not steps.LABEL.fullmatch(f"{key}={value}"):
                raise Failure(f'--node-selector: expected a label such as rack=r12, not "{key}={value}"')
        name = targets.checked(title or f"maintenance-{secrets.token_hex(3)[:5]}")
        manifest = steps.draft(name, node_names, labels, start, duration)

        async def act(cluster: connection.Connection) -> None:
            if not allow_missing:
                await steps.check_nodes(cluster, manifest)
            if dry_run:
                view.tell_preview(await steps.rehearse(cluster, manifest), zone, output)
            else:
                before = [] if output else await steps.look(cluster, manifest)
                stored = await steps.create(cluster, manifest, time.monotonic() + patience)
                moved = await steps.with_firmness(cluster, steps.moved(before, stored))
                view.tell_outcome(stored, moved, zone, output)

        connection.run(act, context, kubeconfig, None)
