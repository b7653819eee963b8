"""`dibs calendar`: the coming days, by team and by what is free."""

import sys
import time
from datetime import date, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dibs.cli import completion, errors, models, options, times


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"
    ICS = "ics"


def calendar(
    days: Annotated[int, typer.Option(min=1, max=90, help="How many days to show, up to 90.")] = 7,
    since: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DATE",
            help="The first day, such as Monday or 2027-03-02.",
            show_default="today",
        ),
    ] = None,
    resource: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The resource to draw.", show_default="GPUs, or else cpu"),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only the nodes of this GPU model, and the bookings that name it.",
            show_default="all",
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Only this namespace's bookings, and the slots that other teams' queues show.",
            show_default="all that you may list",
            autocompletion=completion.namespace_names,
        ),
    ] = None,
    output: Annotated[
        Format | None,
        typer.Option("--output", "-o", help="Print data for programs.", autocompletion=lambda: list(Format)),
    ] = None,
    previous: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="With -o ics: an earlier export. What has gone since is cancelled."
        ),
    ] = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Draw the coming days: what each team has booked, what is down for maintenance, and what is free.

    A terminal gets bars, and a pipe digits, which are tenths. A team's mark is the most that it has booked in
    that time, and a mark of (free) the least that is free. Tentative windows have a row of their own, and a
    window that has no place is listed but not drawn. A recurring window after `status.confirmedUntil` has the
    reason WindowLost or NotYet. While an edit is refused, the calendar shows what stands. (in use) is room
    that is not booked, but has pods on it that a request could not evict, so a booking of it is tentative.
    (down) is the most that maintenance takes. A mixed cluster has a row for what is free of each GPU model.

    JSON has `from`, `to`, `onlyNamespace`, `onlyModel`, `modelLabel`, `capacity`, `freeKnownUntil`,
    `othersKnownUntil`, and the lists `windows`, `others`, `skipped`, `ended`, `maintenance`, `down`, `free`
    and `models`, with all resources and times in UTC. A window is `confirmed`, `tentative` or neither. A step
    of `free` has `firm`, `tentative` and their sum, `resources`.

    ICS has an event for each window and for maintenance, with a SEQUENCE that rises with the time of the
    export. Only a firm window is CONFIRMED, and any other TENTATIVE. The title of one that waits for pods
    ends in "(tentative)". A window that is skipped, or whose booking has ended early, is cancelled. Other
    teams' slots are left out.

    It needs list on bookings, of one namespace or of all, and get on the ConfigMap dibs-calendar in
    kube-public for what is free. It shows confirmed sets by their queue, the names and nodes of maintenance,
    and the DRA devices of a refused booking if you may list sets, MaintenanceWindows and
    ResourceClaimTemplates.
    """
    with errors.reported():
        first = date.today() if since is None else times.parse("--from", since).date()
        # Local midnights, which are not always 24 hours apart.
        edges = [datetime.combine(first + timedelta(day), datetime.min.time()) for day in range(days + 1)]
        midnights, now = [each.timestamp() for each in edges], time.time()
        if midnights[-1] <= now:
            raise errors.Failure("--from: those days are over, and `dibs report` tells of the past")
        if previous and output is not Format.ICS:
            raise errors.Failure("--previous is for -o ics")
        if previous and model:
            raise errors.Failure("--previous with --model would cancel the events of all other models")
        from dibs.cli import connection
        from dibs.cli import output as printing
        from dibs.cli.calendar import agenda, reading, view

        cache, outlook, only, warnings = connection.run(
            lambda cluster: reading.read(cluster, only_own=bool(namespace)), context, kubeconfig, namespace
        )
        report = agenda.report(cache, outlook, int(max(midnights[0], now)), int(midnights[-1]), only)
        for warning in warnings + agenda.warnings(report):
            errors.warn(warning)
        if model:
            report = agenda.of_model(report, models.chosen(model, outlook.models if outlook else ()))
        if output is Format.ICS:
            from dibs.cli.calendar import ics

            sys.stdout.buffer.write(ics.render(report, now, ics.read(previous) if previous else None))
        elif output:
            printing.dump(report, options.Format(output))
        else:
            console = printing.console()
            marks = view.BLOCKS if printing.has_blocks(console) else view.ASCII
            console.print(view.render(report, midnights, view.choose(report, resource), marks))
