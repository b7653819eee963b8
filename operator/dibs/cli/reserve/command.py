"""`dibs reserve`: a Reservation, or a set of them, in the shape of a workload's pods."""

from typing import Annotated

import typer

from dibs.api import Json
from dibs.cli import completion, errors, options, targets, times
from dibs.cli.options import Format
from dibs.cli.targets import WORKLOADS


def reserve(
    target: Annotated[
        str,
        typer.Argument(
            help="deployment/NAME, statefulset/NAME, job/NAME, cronjob/NAME, pod/NAME, "
            "or a custom workload, such as jobset/NAME.",
            autocompletion=completion.first_word(WORKLOADS),
        ),
    ],
    name: Annotated[
        str | None,
        typer.Argument(help="The name, after a bare kind.", autocompletion=completion.second_word(WORKLOADS)),
    ] = None,
    apply: Annotated[
        bool,
        typer.Option(
            "--apply", help="Create it, instead of printing it. An existing object is never overwritten."
        ),
    ] = False,
    ttl: Annotated[str, typer.Option(help="How long it lasts, such as 90m or 1w; 0 sets no limit.")] = "24h",
    node: Annotated[
        str | None, typer.Option(help="The only node that it may use.", autocompletion=completion.node_names)
    ] = None,
    title: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="What to call it. The default is shortened to 63 characters.",
            show_default="NAMESPACE-NAME",
        ),
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=1, max=5000, help="For how many pods. Several make a ReservationSet.", show_default="1"
        ),
    ] = None,
    total: Annotated[
        int | None,
        typer.Option(min=1, max=5000, help="As --replicas, but the pods that run already count, and join."),
    ] = None,
    booking: Annotated[
        bool | None,
        typer.Option(
            "--booking/--no-booking",
            help="Make it a Booking that starts now, with the workload's namespace and name. With --apply "
            "it waits for the answer. It takes neither --total nor --queue.",
            show_default="if you may create nothing else",
        ),
    ] = None,
    reclaim_within: options.ReclaimWithin = None,
    queue: options.Queue = None,
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print or create a Reservation or a Booking for a workload. It has the shape of one of its pods.

    It copies the pod's requests, host ports, labels, placement rules, volume claims, ephemeral volumes, claim
    templates and classes, and no image, command, environment, secret or annotation. A dry run of one pod
    shows what admission adds, such as sidecars and LimitRange defaults, and that is reserved too. A
    StatefulSet's volumeClaimTemplates become ephemeral volumes, so the room is where a new replica could get
    its volumes. For a replica that has volumes already, name its pod.

    The owners are the workload's pods, in its namespace, and they come and go. Such a Reservation requests
    `pods: 1`, so that replicas do not crowd onto its node, and has `dibs.dev/adopt: new`, so that it follows
    a rollout. With resourceClaims it adopts no running pod, and --total is refused. Pods that share a claim
    get their room on one node.

    For a Job, it ends when the Job finishes or is deleted. If the Job has finished already, it is for the
    next Job of that name, and outlasts it. For a pod, it is used once: by the next pod of that name if the
    pod is bare or a StatefulSet's, and otherwise by any pod of its controller.

    It needs get on the workload, and warns without create on pods, for the dry run. --apply needs create on
    reservations or sets, or the rights of `book`.
    """
    with errors.reported():
        resource, wanted = targets.parse_any(target, name, WORKLOADS)
        for given in filter(None, (node, title, queue)):
            targets.checked(given)
        ttl = times.for_manifest("--ttl", ttl)
        if replicas and total:
            raise errors.Failure("give --replicas or --total, not both")
        from dibs.cli import connection
        from dibs.cli.output import dump
        from dibs.cli.reserve import as_booking, for_workload, lending

        lent = lending.annotations(reclaim_within)

        async def act(cluster: connection.Connection) -> Json:
            manifest = await for_workload.draft(
                cluster,
                resource,
                wanted,
                ttl=ttl,
                name=title or "",
                node=node or "",
                replicas=replicas or total,
                total=bool(total),
                queue=queue or "",
            )
            manifest = lending.added(manifest, lent)
            if not (await as_booking.is_the_only_way(cluster, manifest) if booking is None else booking):
                return await cluster.create(manifest) if apply else manifest
            if total or queue:
                why = "adopts no running pod: use --replicas" if total else "has the queue of its namespace"
                raise errors.Failure(f"{'--total' if total else '--queue'}: this is a Booking, which {why}")
            return await as_booking.make(cluster, manifest, title or wanted[:63].rstrip(".-"), apply)

        found = connection.run(act, context, kubeconfig, namespace)
    if output or not apply:
        dump(found, output or Format.YAML)
    else:
        print(f"{found['kind'].lower()}/{found['metadata']['name']} created")
