"""`dibs why`: what a pod, a workload, a booking, a reservation, a set or a queue is waiting for."""

import time
from typing import Annotated

import typer

from dibs.api import Json
from dibs.cli import completion, errors, options, targets
from dibs.cli.targets import EXPLAINED


def why(
    target: Annotated[
        str,
        typer.Argument(
            help="pod/NAME, booking/NAME, reservation/NAME, reservationset/NAME, reservationqueue/NAME, "
            "maintenancewindow/NAME, or a workload of any kind, such as deployment/NAME.",
            autocompletion=completion.first_word(EXPLAINED),
        ),
    ],
    name: Annotated[
        str | None,
        typer.Argument(help="The name, after a bare kind.", autocompletion=completion.second_word(EXPLAINED)),
    ] = None,
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Explain a pod, workload, booking, reservation, set, queue or maintenance window."""
    with errors.reported():
        resource, wanted = targets.parse_any(target, name, EXPLAINED)
        from dibs.cli import connection, snapshot
        from dibs.cli.output import console, dump
        from dibs.cli.why import bookings, cluster_wide, reports, sets_and_queues, starts, view, workloads
        from dibs.model import maintenance

        async def explain(cluster: connection.Connection) -> Json:
            if resource is targets.MAINTENANCE:
                return reports.of_maintenance(
                    maintenance.parse(await cluster_wide.get(cluster, resource, wanted))
                )
            if isinstance(resource, str) or resource.namespaced:
                seen = await snapshot.take_or_own(cluster)
                raw = await starts.get(cluster, seen.cache, resource, wanted, time.time())
            else:
                seen = await cluster_wide.take(cluster, resource)
                raw = await cluster_wide.get(cluster, resource, wanted)
            if resource is targets.POD:
                found = bookings.of_pod(seen, raw, time.time())
            elif resource is targets.BOOKING:
                found = await bookings.explain(cluster, seen, seen.cache.bookings.parse(raw), time.time())
            elif resource is targets.SET:
                found = sets_and_queues.of_set(seen.cache, seen.cache.sets.parse(raw), time.time())
            elif resource is targets.QUEUE:
                seen.cache.queues.take(raw)
                found = sets_and_queues.of_queue(seen.cache, seen.cache.queues[wanted], time.time())
            elif resource is targets.RESERVATION:
                seen.cache.reservations.take(raw)
                found = reports.of_reservation(
                    seen.cache, raw["metadata"]["uid"], time.time(), seen.sees_volumes
                )
            else:
                found = await workloads.of_workload(cluster, seen, raw)
            for warning in seen.warnings:
                errors.warn(warning)
            return found

        report = connection.run(explain, context, kubeconfig, namespace)
    if output:
        dump(report, output)
    else:
        console().print(view.VIEWS.get(resource, view.of_workload)(report))
