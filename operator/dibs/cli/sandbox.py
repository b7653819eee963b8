"""`dibs sandbox`: a local cluster that runs until Ctrl-C."""

import importlib.util
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from dibs.cli import errors
from dibs.cli.times import zones
from dibs.cli.ui.command import open_browser
from dibs.sandbox import versions
from dibs.sandbox.errors import SandboxError

if TYPE_CHECKING:
    from dibs.sandbox.sandbox import Sandbox

ADMINISTRATOR = "administrator"
Kubernetes = Annotated[
    str, typer.Option(help=f"The Kubernetes version: {' or '.join(versions.SUPPORTED_KUBERNETES)}.")
]


def sandbox(
    directory: Annotated[
        Path | None,
        typer.Option(
            "--dir", help="Where to put the kubeconfig and the logs.", show_default="a temporary one"
        ),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(min=0, help="How many simulated nodes to add.", show_default="3, or 0 with --ui"),
    ] = None,
    kubernetes: Kubernetes = versions.KUBERNETES,
    values: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A chart value; repeatable.")
    ] = None,
    metrics: Annotated[bool, typer.Option("--metrics", help="Serve metrics.k8s.io for the nodes.")] = False,
    dra: Annotated[
        bool, typer.Option("--dra", help="Give each node 4 GPUs that DRA serves. Not on Kubernetes 1.30.")
    ] = False,
    ui: Annotated[
        bool,
        typer.Option("--ui", help="Add seven GPU nodes, three teams and their week, and open the calendar."),
    ] = False,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, help="With --ui: the administrator's port.", show_default="any free one"
        ),
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="With --ui: print the addresses, and open none.")
    ] = False,
) -> None:
    """Run dibs on a local Kubernetes control plane with simulated nodes, until Ctrl-C."""
    if not ui and (port or no_browser):
        raise typer.BadParameter("it needs --ui", param_hint="--port" if port else "--no-browser")
    if nodes is None:
        nodes = 0 if ui else 3
    try:
        with (
            errors.reported(),
            running(directory, nodes, kubernetes, values or (), lived_in=ui) as box,
            ExitStack() as stack,
        ):
            if metrics:
                box.serve_metrics()
            if dra:
                box.serve_devices()
            pages = _serve_pages(stack, box, port) if ui else {}
            print(_welcome(box, pages), flush=True)
            if pages and not no_browser:
                open_browser(pages[ADMINISTRATOR])
            _supervise(box)
    except KeyboardInterrupt:
        print("The sandbox has stopped.", file=sys.stderr)


def _serve_pages(stack: ExitStack, box: "Sandbox", port: int) -> dict[str, str]:
    """Return the addresses, by whose rights each page has."""
    from dibs.cli.ui import serving
    from dibs.sandbox.control_plane import CONTEXT
    from dibs.sandbox.lab.cluster import TEAMS

    path = str(box.kubeconfig)
    servers = {ADMINISTRATOR: serving.locally(port, CONTEXT, path, TEAMS[0])}
    servers |= {team: serving.locally(0, team, path) for team in TEAMS}
    return {who: stack.enter_context(server) for who, server in servers.items()}


def _welcome(box: "Sandbox", pages: dict[str, str]) -> str:
    parts = [
        "The sandbox is ready. In another terminal:",
        f"  export KUBECONFIG={shlex.quote(str(box.kubeconfig))}\n"
        f'  export PATH={shlex.quote(str(box.workspace.bin))}:"$PATH"  # kubectl and helm\n'
        + ("  kubectl get bookings --context vision" if pages else "  kubectl get nodes,reservations"),
    ]
    if pages:
        parts.append("The calendar, as the administrator and as each team:")
        parts.append("\n".join(f"  {who:{len(ADMINISTRATOR)}}  {address}" for who, address in pages.items()))
    return "\n\n".join([*parts, f"Logs are in {box.workspace.logs}. Ctrl-C stops everything."])


def _supervise(box: "Sandbox") -> None:
    while True:
        time.sleep(0.5)
        for process in box.group.members:
            if process is not box.operator:
                process.check()
        if not box.operator.running:
            print(f"The operator exited with {box.operator.exit_code}; restarting it.", file=sys.stderr)
            box.operator.start()


@contextmanager
def running(
    directory: Path | None, nodes: int, kubernetes: str, values: Sequence[str] = (), lived_in: bool = False
) -> Iterator["Sandbox"]:
    """A sandbox for a command: failures become messages, and every polite signal acts as Ctrl-C."""
    if not all(map(importlib.util.find_spec, ("rattler", "platformdirs"))):
        sys.exit("This command needs the sandbox extra: pip install 'dibs-operator[sandbox]'")
    from dibs.sandbox.lab.lab import Lab
    from dibs.sandbox.sandbox import Sandbox

    kind = partial(Lab, zone=zones.local() or ZoneInfo("UTC")) if lived_in else Sandbox
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            directory = directory or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dibs-")))
            print(f"Starting Kubernetes {kubernetes} and installing dibs ...", file=sys.stderr)
            yield stack.enter_context(kind(directory, nodes=nodes, kubernetes=kubernetes, values=values))
    except SandboxError as error:
        sys.exit(str(error))
