"""`dibs ui-server`: the page for everyone behind a login proxy, as the chart runs it."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from dibs.cli import errors


def ui_server(
    public_url: Annotated[
        str,
        typer.Option(
            metavar="URL", help="Where users open the page, such as https://tools.example.com/dibs."
        ),
    ],
    address: Annotated[
        str, typer.Option(metavar="IP", help='The address to listen on. "" is every address.')
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8080,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The API server.", show_default="that of the pod's cluster"),
    ] = None,
    certificate_authority: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="The API server's CA certificate.",
            show_default="the system's",
        ),
    ] = None,
) -> None:
    """Serve the calendar behind a login proxy. It acts only with the bearer token of each request."""
    with errors.reported():
        from dibs.cli.ui import app, guards, logins, serving

        application = app.build(guards.Public(public_url), logins.Forwarded(server, certificate_authority))
        asyncio.run(serving.until_stopped(application, address, port))
