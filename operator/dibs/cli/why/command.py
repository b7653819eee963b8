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
    """Explain a pod, workload, booking, reservation, set, queue or maintenance window.

    It reads the cluster's objects, and applies the operator's own rules to them. It cannot see the operator's
    memory, such as kube-scheduler having just refused a top-up, nor does it check a template's own
    anti-affinity against other holds. If something fits and still waits, read PodScheduled or Message. Tables
    stop at 20 rows, and -o yaml has them all.

    For a pod, it shows each reservation that the pod is an owner of, with the first rule that fails, and up
    to five near misses. Nothing fits a pod that dibs declines, or one of another scheduler. For a bound pod
    it names the reservation, or says what would happen to the pod now, and for one that has joined nothing,
    what keeps it out of each booking of the namespace. Notice says when dibs evicts it, and tells an
    administrator for which booking. `unprotected` in JSON says why its protection has ended.

    For a workload, it counts the pods that are inside a reservation, outside, waiting and finished
    (`finished` and `finishedInside` in JSON). It then explains the newest that is declined or waits, or else
    runs outside (`pods`). With no pods, it says why, and what would happen to a pod of each template after a
    dry run through admission. It skips that for a workload that has finished or waits for Kueue, unless room
    is booked or reserved for it. It also says when a booking starts the workload, and what its Kueue Workload
    says.

    For a booking, it shows the answer, the first free or firm start, the window, what blocks it or may
    (Risk), its share of CPU and memory, its pods and its last five Events. An administrator also gets what
    the nodes lack, the DaemonSets that leave a node room for fewer members (`daemonSets`), and the first ten
    pods in the way (`podsInTheWay`, of `podsInTheWayCount`). ENDS BY is such a pod's deadline or its
    eviction, and STAYS BECAUSE the first thing that keeps dibs from evicting it in time. A team learns only
    how much DaemonSets take of a node that is then too small.

    For a reservation, it shows the owners, what stops each that waits, and what the nodes lack. For a set:
    each task's counts, and what the nodes lack for one more member. For a queue: whom its windows may evict,
    the limits up the tree, who is admitted and who waits. For maintenance: the nodes, and who is displaced
    and why.

    It needs list on reservations, nodes and all pods, and get on the object. It warns if it cannot list
    another kind that the operator reads, or create pods for the dry run. With only get and list on a
    namespace's bookings and pods, it explains those and the workloads there, weighs no nodes or reservations,
    and names nothing of another team's. Events need list on events.
    """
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
