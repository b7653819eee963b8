"""`dibs ui`: the calendar in a browser, with the user's own kubeconfig."""

import signal
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from dibs.cli import errors, options, targets


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1.", show_default="any free one")
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address, and do not open it.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="The team to begin with.", show_default="the context's"),
    ] = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Open the calendar in a browser, to see, book and manage with your own rights. It runs until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with errors.reported(), suppress(KeyboardInterrupt):
        from dibs.cli.ui import serving

        team = targets.checked(namespace.strip().lower()) if namespace else None
        with serving.locally(port, context, kubeconfig, team) as address:
            print(f"The calendar is at {address}", flush=True)
            print("Whoever has that address acts as you. Ctrl-C stops it.", flush=True)
            if not no_browser:
                open_browser(address)
            threading.Event().wait()


def open_browser(address: str) -> None:
    """In a thread, as some browsers return only when they are closed."""
    from dibs.cli.ui import serving

    def launch() -> None:
        if not webbrowser.open(serving.for_one_use(address)):
            errors.warn("no browser was found, so open the address yourself")

    threading.Thread(target=launch, daemon=True).start()
