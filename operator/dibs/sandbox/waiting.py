"""Waiting for a state, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from dibs.sandbox.errors import SandboxError

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """Return the probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Waited {seconds:g} s in vain for {what}.")
        time.sleep(0.05)
    return result
