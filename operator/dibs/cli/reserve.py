"""`dibs reserve`: a Reservation in the shape of a workload's pods."""

from typing import Annotated

import typer

from dibs.api.names import Json
from dibs.cli import completion, errors, options, targets
from dibs.cli.options import Format
from dibs.cli.targets import WORKLOADS


def reserve(
    target: Annotated[
        str,
        typer.Argument(
            help="deployment/NAME, statefulset/NAME, job/NAME or pod/NAME.",
            autocompletion=completion.first_word(WORKLOADS),
        ),
    ],
    name: Annotated[
        str | None,
        typer.Argument(help="The name, after a bare kind.", autocompletion=completion.second_word(WORKLOADS)),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Create it, instead of printing it.")] = False,
    ttl: Annotated[str, typer.Option(help="How long it lasts, such as 90m; 0 sets no limit.")] = "24h",
    node: Annotated[
        str | None, typer.Option(help="The only node that it may use.", autocompletion=completion.node_names)
    ] = None,
    title: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The Reservation's name.", show_default="NAMESPACE-NAME"),
    ] = None,
    replicas: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="For how many pods, with one Reservation each.", show_default="1"),
    ] = None,
    namespace: options.Namespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print or create a Reservation for a workload. It has the shape of one of its pods."""
    from dibs.api import durations

    with errors.reported():
        resource, wanted = targets.parse(target, name, WORKLOADS)
        for given in filter(None, (node, title)):
            targets.checked(given)
        try:
            durations.parse(ttl)
        except ValueError as error:
            raise errors.Failure(f"--ttl: {error}") from error
        from dibs.cli import connection, drafting
        from dibs.cli.output import dump

        async def act(cluster: connection.Connection) -> list[Json]:
            workload = await cluster.get(resource, wanted)
            draft = drafting.draft(workload, ttl=ttl, name=title or "", node=node or "", replicas=replicas)
            for note in draft.notes:
                errors.warn(note)
            if not apply:
                return draft.manifests
            created = []
            for manifest in draft.manifests:
                created.append(await cluster.create_reservation(manifest))
                if not output:
                    print(f"reservation/{manifest['metadata']['name']} created")
            return created

        found = connection.run(act, context, kubeconfig, namespace)
    if output or not apply:
        together = {"apiVersion": "v1", "kind": "List", "items": found}
        dump(found[0] if len(found) == 1 else together, output or Format.YAML)
