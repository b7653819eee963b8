"""`dibs move`: a pod to another node, or a booking to another time."""

from functools import partial
from typing import Annotated

import typer

from dibs.cli import completion, errors, options, targets, times
from dibs.cli.manage import command as manage

MOVED = (targets.POD, targets.BOOKING)


def move(
    target: Annotated[
        str,
        typer.Argument(
            help="pod/NAME or booking/NAME. With --at, a bare NAME is a booking.",
            autocompletion=completion.first_word(MOVED),
        ),
    ],
    name: Annotated[
        str | None,
        typer.Argument(help="The name, after a bare kind.", autocompletion=completion.second_word(MOVED)),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="NODE",
            help="Where a pod goes.",
            show_default="any other node",
            autocompletion=completion.node_names,
        ),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help='A booking\'s new start, such as "tomorrow 9am".')
    ] = None,
    length: Annotated[
        str | None,
        typer.Option("--for", metavar="LENGTH", help="A booking's new length.", show_default="as it is"),
    ] = None,
    timeout: Annotated[
        str,
        typer.Option(
            help="How long to wait for a pod's room and again for its replacement, or for a booking's answer."
        ),
    ] = "2m",
    queue: options.Queue = None,
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Move a pod to another node, or a booking to another time.

    A pod is evicted only once there is room held for its replacement.

    A booking that does not fit at the new time stays as it was, and dibs names the first free slot. The exit
    status is 3 if it is tentative there. One that repeats cannot move: skip a window, and book another.

    A pod is down from its eviction until its replacement is ready, as in a drain, and any new pod of its
    controller can take the room. If no room is held in time, or a budget or a webhook refuses the eviction,
    the pod is untouched and the reservation is deleted. If the command is killed, the reservation expires. It
    preempts nobody, and refuses a pod without a controller, one that names a shared ResourceClaim, and one
    whose replacement dibs would not schedule.

    For a pod it needs get on the pod and the node, create on pods/eviction, and create, get and delete on
    reservations. For a booking it needs get and patch on bookings.
    """
    with errors.reported():
        is_bare = at is not None and name is None and "/" not in target
        kind, wanted = (targets.BOOKING, target) if is_bare else targets.parse(target, name, MOVED)
        if kind is targets.BOOKING:
            if to or queue or at is None:
                raise errors.Failure(
                    "a booking moves to another time: give --at, and neither --to nor --queue"
                )
            manage.move(wanted, at, length, timeout, output, (context, kubeconfig, namespace))
            return
        if at or length or output:
            raise errors.Failure("--at, --for and --output are for a booking: a pod moves now")
        for given in filter(None, (to, queue)):
            targets.checked(given)
        if not (seconds := times.seconds("--timeout", timeout)):
            raise errors.Failure("--timeout must be more than 0")
        from dibs.cli import connection
        from dibs.cli.move import steps

        work = partial(steps.move, name=wanted, to=to or "", queue=queue or "", seconds=seconds)
        connection.run(work, context, kubeconfig, namespace)
