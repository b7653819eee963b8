"""`dibs book`: room for a time to come, with a yes or a no now."""

import secrets
import time
from enum import StrEnum
from typing import Annotated

import typer

from dibs.api import Json
from dibs.cli import completion, errors, options, targets, times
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
    earliest: Annotated[bool, typer.Option("--earliest", help="Take the first free slot from --at.")] = False,
    firm: Annotated[bool, typer.Option("--firm", help="Take a tentative answer for a no.")] = False,
    replace: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME",
            help="Take this booking's room if need be. You must be allowed to delete it.",
        ),
    ] = None,
    gpus: Annotated[int | None, typer.Option(min=1, help="How many of nvidia.com/gpu, in all.")] = None,
    resource: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=AMOUNT", help="How much of another resource in all, such as cpu=32."),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(min=1, max=5000, help="In how many equal parts, each on one node.", show_default="1"),
    ] = None,
    node_selector: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label that the nodes must have.")
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(min=1, max=5000, help="For how many of the workload's pods.", show_default="all"),
    ] = None,
    title: Annotated[str | None, typer.Option("--name", metavar="NAME", help="What to call it.")] = None,
    private: Annotated[
        bool, typer.Option("--private", help="Admit only pods with the label dibs.dev/booking=NAME.")
    ] = False,
    lead_time: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="How long before the start to clear nodes.", show_default="5m"),
    ] = None,
    at_end: Annotated[
        AtEnd | None, typer.Option(case_sensitive=False, help="What happens to its pods at the end.")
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
    """
    with errors.reported():
        from dibs.cli import connection
        from dibs.cli.book import asking, drafting, earlier, joining, replacing, view
        from dibs.cli.book.starting import Starter
        from dibs.cli.output import dump
        from dibs.cli.reserve import for_workload, lending

        if target and (gpus or resource or nodes or node_selector):
            raise Failure(
                "a workload has its own shape: leave out --gpus, --resource, --nodes, --node-selector"
            )
        if not target and (replicas or not (gpus or resource)):
            raise Failure(
                "give an amount with --gpus or --resource and --nodes, or a workload with --replicas"
            )
        if replace and earliest:
            raise Failure("--replace is for one time: leave out --earliest")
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
        workload = targets.parse_any(target, name, WORKLOADS) if target else None
        stem = workload[1][:57].rstrip(".-") if workload else "gpus" if gpus else "room"
        chosen = targets.checked(title or f"{stem}-{secrets.token_hex(3)[:5]}")
        selector = drafting.pairs("--node-selector", node_selector or (), "pool=a100")
        body = drafting.for_amount(drafting.total(gpus, resource or ()), nodes or 1, selector)

        async def act(cluster: connection.Connection) -> None:
            shape, called, starter = body, chosen, None
            if workload:
                drafted = await for_workload.draft(cluster, *workload, ttl="0", replicas=replicas, every=True)
                shape = drafting.from_reservation(drafted)
                labelled = joining.name_in_label(shape, title)
                called = targets.checked(labelled or chosen)
                starter = await Starter.of(cluster, await cluster.get(*workload), private and not labelled)
                await earlier.warn(cluster, starter.workload, zone)
                shape = starter.named_in(shape)
            shape = lending.added(shape, lent)
            if private:
                shape = joining.private(shape, called)
            if replaced:
                shape = replacing.marked(shape, replaced)
            if replaced and not dry_run:
                await replacing.check(cluster, replaced)

            def starting(moment: float) -> Json:
                return drafting.scheduled(drafting.named(shape, cluster.namespace, called), moment, terms)

            async def ask() -> asking.Answer:
                if earliest:
                    return await asking.earliest(cluster, starting, start, deadline, firm)
                return await asking.ask(cluster, starting(start), deadline, firm)

            if dry_run:
                dump(starting(start), output or Format.YAML)
                return
            deadline, at_once = time.monotonic() + patience, terms.opens_at(start) < time.time() + patience
            answer = await (starter.around(ask, at_once, deadline) if starter else ask())
            if replaced:
                replacing.tell_outcome(answer, replaced)
            view.tell(answer, zone, output, starter.lines if starter else ())

        connection.run(act, context, kubeconfig, namespace)
