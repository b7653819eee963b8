"""`dibs move`: reserve elsewhere, then evict, so that the replacement has a place."""

from functools import partial
from typing import Annotated

import typer

from dibs.cli import completion, errors, options, targets, times

MOVED = (targets.POD,)


def move(
    target: Annotated[str, typer.Argument(help="pod/NAME.", autocompletion=completion.first_word(MOVED))],
    name: Annotated[
        str | None,
        typer.Argument(help="The name, after a bare kind.", autocompletion=completion.second_word(MOVED)),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="NODE",
            help="Where to.",
            show_default="any other node",
            autocompletion=completion.node_names,
        ),
    ] = None,
    timeout: Annotated[
        str, typer.Option(help="How long to wait for the room, and for the replacement.")
    ] = "2m",
    queue: options.Queue = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Move a pod to another node. It is evicted only once there is room held for its replacement."""
    with errors.reported():
        _, wanted = targets.parse(target, name, MOVED)
        for given in filter(None, (to, queue)):
            targets.checked(given)
        if not (seconds := times.seconds("--timeout", timeout)):
            raise errors.Failure("--timeout must be more than 0")
        from dibs.cli import connection
        from dibs.cli.move import steps

        work = partial(steps.move, name=wanted, to=to or "", queue=queue or "", seconds=seconds)
        connection.run(work, context, kubeconfig, namespace)
