"""`dibs book`: room for a time to come, with a yes or a no now."""

from enum import StrEnum
from typing import Annotated

import typer

from dibs.cli import completion, errors, options, targets, times
from dibs.cli.book.repeats import Every
from dibs.cli.errors import Failure
from dibs.cli.options import Format
from dibs.cli.targets import WORKLOADS


class AtEnd(StrEnum):
    KEEP = "Keep"
    EVICT = "Evict"


def book(
    length: Annotated[str, typer.Option("--for", metavar="LENGTH", help="How long, such as 8h or 2d.")],
    target: Annotated[
        str | None,
        typer.Argument(
            help="A workload to book for, such as job/NAME, in place of an amount.",
            autocompletion=completion.first_word(WORKLOADS),
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Argument(help="The name, after a bare kind.", autocompletion=completion.second_word(WORKLOADS)),
    ] = None,
    at: options.Start = None,
    repeat: Annotated[
        Every | None,
        typer.Option(
            case_sensitive=False,
            help="Book the same hours again and again, by the clock of your time zone or the one in --at. "
            "A window may last a day at most, or a week if it is weekly.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="DAY", help="The last day on which a repeat starts.", show_default="no end"),
    ] = None,
    earliest: Annotated[
        bool,
        typer.Option(
            "--earliest", help="Take the first free slot from --at, or the next if someone else is quicker."
        ),
    ] = False,
    firm: Annotated[
        bool,
        typer.Option(
            "--firm", help="Take a tentative answer for a no. With --earliest, book the first firm slot."
        ),
    ] = False,
    replace: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME",
            help="Take this booking's room if need be. You must be allowed to delete it.",
        ),
    ] = None,
    gpus: Annotated[int | None, typer.Option(min=1, help="How many of nvidia.com/gpu, in all.")] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The GPU model, or a part that only one has, such as h100. `dibs calendar` lists them.",
            show_default="any",
        ),
    ] = None,
    resource: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=AMOUNT",
            help="How much of another resource in all, such as cpu=32,memory=256Gi or amd.com/gpu=8.",
        ),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=5000,
            help="In how many equal parts. Each is on one node, and parts that fit may share one.",
            show_default="1",
        ),
    ] = None,
    node_selector: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label that the nodes must have.")
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(min=1, max=5000, help="For how many of the workload's pods.", show_default="all"),
    ] = None,
    title: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="What to call it. An existing Booking is never overwritten. The default is the label "
            "dibs.dev/booking of a workload's pods, or else gpus-, room- or the workload's name with "
            "five random characters.",
        ),
    ] = None,
    private: Annotated[
        bool,
        typer.Option(
            "--private",
            help="Admit only pods with the label dibs.dev/booking=NAME. A workload's pods need it too.",
        ),
    ] = False,
    lead_time: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH",
            help="How long before the start to clear nodes. This time is booked too.",
            show_default="5m",
        ),
    ] = None,
    at_end: Annotated[
        AtEnd | None,
        typer.Option(
            case_sensitive=False,
            help="What happens to its pods at the end: Keep, unless the queue requires Evict.",
        ),
    ] = None,
    idle_timeout: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Free it once no pod has used it for this long.")
    ] = None,
    reclaim_within: options.ReclaimWithin = None,
    timeout: Annotated[str, typer.Option(metavar="LENGTH", help="How long to wait for the answer.")] = "30s",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the Booking, and ask nothing.")] = False,
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Book GPUs or other room. On a no, it names the first free slot and leaves nothing behind.

    A Job, or another workload that can be suspended, waits for the window and starts in it.

    A tentative booking keeps its place and waits for pods to leave. The exit status is then 3.

    After a no (exit status 1), Ctrl-C, SIGTERM or --timeout, it deletes the Booking. To wait in line instead,
    apply the output of --dry-run. A tentative answer names the first firm slot, unless the pods in the way
    have no known end or the queue has `evict: Never`. With -o it prints the Booking as it was answered, after
    a no too, and the rest goes to stderr.

    An amount is for all pods of the namespace, which come and go for the whole window. It tolerates a taint
    that has a booked device's name. For other taints, or for DRA, book for a workload, which is drafted as by
    `reserve`. The devices' share of CPU and memory goes by the smallest suitable node, so --node-selector can
    make it larger. If a workload has a booking already, the command warns, and asks for a second.

    It needs create, get and delete on bookings, and get on the workload. It warns without create on pods, for
    the dry run, and without patch on the workload and list on pods, to have it started.
    """
    with errors.reported():
        from dibs.cli import connection
        from dibs.cli.book import asking, drafting, making, repeating, replacing, view
        from dibs.cli.output import dump
        from dibs.cli.reserve import lending

        if target and (gpus or resource or nodes or node_selector):
            raise Failure(
                "a workload has its own shape: leave out --gpus, --resource, --nodes, --node-selector"
            )
        if not target and (replicas or not (gpus or resource)):
            raise Failure(
                "give an amount with --gpus or --resource and --nodes, or a workload with --replicas"
            )
        if replace and (earliest or repeat):
            raise Failure(f"--replace is for one time: leave out {'--earliest' if earliest else '--repeat'}")
        if until and not repeat:
            raise Failure("--until is the last day of a repeat: add --repeat, or give a length with --for")
        replaced = None if replace is None else replacing.parse(replace)
        terms = drafting.Terms(
            times.length("--for", length),
            None if lead_time is None else times.length("--lead-time", lead_time),
            at_end or "",
            None if idle_timeout is None else times.length("--idle-timeout", idle_timeout),
        )
        lent = lending.annotations(reclaim_within)
        patience = times.length("--timeout", timeout)
        start, zone = times.start_of_window(at, terms.length)
        recurring = None
        if repeat:
            zone = repeating.zone_for(zone)
            last_day = times.parse("--until", until, zone=zone).date() if until else None
            recurring = repeating.plan(repeat, start, terms.length, zone, last_day)
        workload = targets.parse_any(target, name, WORKLOADS) if target else None
        selector = drafting.pairs("--node-selector", node_selector or (), "pool=a100")
        shape = drafting.for_amount(drafting.total(gpus, resource or ()), nodes or 1, selector)
        amount = making.Amount(shape, "gpus" if gpus else "room")
        request = making.Request(
            making.Workload(*workload, replicas) if workload else amount,
            start,
            terms,
            zone,
            name=targets.checked(title) if title else None,
            model=model or "",
            repeat=recurring,
            private=private,
            annotations=lent,
            replaced=replaced,
            earliest=earliest,
            only_firm=firm,
            patience=patience,
        )

        async def act(cluster: connection.Connection) -> None:
            if dry_run:
                dump((await making.draft(cluster, request)).starting(start), output or Format.YAML)
                return
            asking.take_sigterm_for_ctrl_c()
            answer, lines = await making.make(cluster, request)
            if replaced:
                replacing.tell_outcome(answer, replaced)
            view.tell(answer, zone, output, lines)

        connection.run(act, context, kubeconfig, namespace)
