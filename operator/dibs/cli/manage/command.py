"""The commands that change a booking. An edit that does not fit leaves the booking as it was."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from dibs.cli import completion, errors, options, targets, times
from dibs.cli.errors import Failure
from dibs.cli.options import Format

if TYPE_CHECKING:
    from dibs.cli.connection import Connection
    from dibs.cli.manage.editing import Target

T = TypeVar("T")
EDITED, CANCELLED = (targets.BOOKING,), (targets.BOOKING, targets.MAINTENANCE)
Name = Annotated[
    str,
    typer.Argument(
        help="The booking, as NAME or booking/NAME.", autocompletion=completion.bare_or_with_kind(EDITED)
    ),
]
Timeout = Annotated[str, typer.Option(metavar="LENGTH", help="How long to wait for the answer.")]
Where = tuple[str | None, str | None, str | None]  # the context, the kubeconfig and the namespace


def extend(
    name: Name,
    by: Annotated[str, typer.Option(metavar="LENGTH", help="How much longer, such as 2h or 1d.")],
    timeout: Timeout = "30s",
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Make a booking end later. If it repeats, every window gets longer.

    On a no, the booking stays as it was. The exit status is 3 if the longer booking is tentative.
    """
    with errors.reported():
        from dibs.cli.manage import actions, view

        more, where = _length("--by", by), (context, kubeconfig, namespace)
        changed = _run(lambda cluster, it: actions.extend(cluster, it, more, None), name, timeout, where)
        view.tell_change(changed, None, output)


def move(name: str, at: str, length: str | None, timeout: str, output: Format | None, where: Where) -> None:
    """The part of `dibs move` that is for a booking."""
    from dibs.cli.manage import actions, view

    seconds, stated = None if length is None else _length("--for", length), times.parse("--at", at)
    start, zone = stated.timestamp(), stated.tzinfo
    changed = _run(lambda cluster, it: actions.move(cluster, it, start, seconds, zone), name, timeout, where)
    view.tell_change(changed, zone, output)


def skip(
    name: Name,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help='The window\'s day or start, such as Friday or "2027-03-02 09:00".',
            show_default="the next that has not begun",
        ),
    ] = None,
    timeout: Timeout = "30s",
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Give up one window of a booking that repeats. The others stay."""
    with errors.reported():
        from dibs.cli.manage import actions, view

        stated, where = None if at is None else times.parse("--at", at), (context, kubeconfig, namespace)
        start, zone = (stated.timestamp(), stated.tzinfo) if stated else (None, None)
        view.tell(
            _run(lambda cluster, it: actions.skip(cluster, it, start, zone), name, timeout, where), output
        )


def end(
    name: Name,
    timeout: Timeout = "30s",
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """End a booking now, and free the rest of its time. If it repeats, only the present window ends.

    Its pods go on without protection. With atEnd: Evict, its own or its queue's, they are evicted at once.
    """
    with errors.reported():
        from dibs.cli.manage import actions, view

        where = (context, kubeconfig, namespace)
        view.tell(_run(lambda cluster, it: actions.end(cluster, it, None), name, timeout, where), output)


def cancel(
    name: Annotated[
        str,
        typer.Argument(
            help="A booking, as NAME or booking/NAME, or maintenance/NAME.",
            autocompletion=completion.bare_or_with_kind(CANCELLED),
        ),
    ],
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Delete a booking with all its windows, or planned maintenance.

    A booking's pods go on without protection, and a Job that waits for it stays suspended.
    """
    with errors.reported():
        from dibs.cli import connection
        from dibs.cli.manage import actions, view
        from dibs.cli.manage.editing import Target

        kind, bare = _parse(name, CANCELLED)

        async def act(cluster: connection.Connection) -> actions.Done:
            if kind is targets.MAINTENANCE:
                return await actions.cancel_maintenance(cluster, bare)
            return await actions.cancel(cluster, Target(bare), None)

        view.tell(connection.run(act, context, kubeconfig, namespace), output)


def _parse(name: str, among: Sequence[targets.Resource]) -> tuple[targets.Resource, str]:
    typed = name.strip().lower()
    return targets.parse(typed if "/" in typed else f"booking/{typed}", None, among)


def _length(flag: str, text: str) -> int:
    if not (seconds := times.length(flag, text)):
        raise Failure(f"{flag}: it must be 1s or more")
    return seconds


def _run(
    action: Callable[["Connection", "Target"], Awaitable[T]], name: str, timeout: str, where: Where
) -> T:
    from dibs.cli import connection
    from dibs.cli.book import asking
    from dibs.cli.manage.editing import Target

    target = Target(_parse(name, EDITED)[1], patience=times.length("--timeout", timeout))
    asking.take_sigterm_for_ctrl_c()
    return connection.run(lambda cluster: action(cluster, target), *where)
