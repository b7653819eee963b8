"""The flags that the commands share with kubectl."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from dibs.cli import completion

FLAG = re.compile(r"-[no]|--(namespace|output|context|kubeconfig)")
FLAG_WITH_VALUE = re.compile(r"-[no].+|--(namespace|output|context|kubeconfig)=.*")


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


Context = Annotated[
    str | None, typer.Option(help="The kubeconfig context to use.", autocompletion=completion.context_names)
]
Kubeconfig = Annotated[str | None, typer.Option(help="The kubeconfig file to use.")]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        help="The object's namespace.",
        show_default="the context's",
        autocompletion=completion.namespace_names,
    ),
]
Queue = Annotated[
    str | None,
    typer.Option(help="The ReservationQueue to reserve in.", autocompletion=completion.queue_names),
]
ReclaimWithin = Annotated[
    str | None,
    typer.Option(
        metavar="LENGTH",
        help="Lend its idle room to borrowers. This is the longest that an owner waits to get it back.",
        show_default="as its queue says",
    ),
]
Start = Annotated[
    str | None,
    typer.Option(
        "--at",
        metavar="TIME",
        help='The start, such as "tomorrow 9am", "in 2h" or "2027-03-02 09:00". Local unless it has a zone.',
        show_default="now",
    ),
]
Output = Annotated[
    Format | None,
    typer.Option("--output", "-o", help="Print data for programs.", autocompletion=lambda: list(Format)),
]


def command_first(args: list[str]) -> list[str]:
    """kubectl takes its flags before the command too, and reads `-o=json` as `-o json`."""
    args = [re.sub(r"^(-[no])=(?=.)", r"\1", arg) for arg in args]
    at = 0
    while at < len(args) and (FLAG.fullmatch(args[at]) or FLAG_WITH_VALUE.fullmatch(args[at])):
        at += 2 if FLAG.fullmatch(args[at]) else 1
    return [*args[at : at + 1], *args[:at], *args[at + 1 :]]
