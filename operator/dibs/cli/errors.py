"""What a command says when it cannot answer."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class Failure(Exception):
    """Its message is all that the user needs. `field` is the key of the page's input that it is about."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


def printable(text: str) -> str:
    """On one line, with whatever a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else " " if c == "\n" else ascii(c)[1:-1] for c in text)


def warn(message: str) -> None:
    print(f"dibs: {printable(message)}", file=sys.stderr)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        warn(str(error))
        sys.exit(1)
