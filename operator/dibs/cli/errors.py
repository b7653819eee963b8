"""What a command says when it cannot answer."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class Failure(Exception):
    """Its message is all that the user needs. `field` is the key of the page's input that it is about."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


def printable(text: str) -> str:
    """On one line, with whatever a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else " " if c == "\n" else ascii(c)[1:-1] for c in text)


def warn(message: str) -> None:
    if (warnings := _collected.get()) is None:
        print(f"dibs: {printable(message)}", file=sys.stderr)
    else:
        warnings.append(message)


@contextmanager
def collected() -> Iterator[list[str]]:
    """What this task warns of meanwhile goes into the list, and is not printed."""
    warnings: list[str] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


@contextmanager
def about(field: str) -> Iterator[None]:
    """Gives a Failure this field. The page shows it beside the input, so it loses the prefix "FIELD: "."""
    try:
        yield
    except Failure as error:
        raise Failure(str(error).removeprefix(f"{field}: "), error.field or field) from error


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        warn(str(error))
        sys.exit(1)
