"""What the endpoints that change a booking have in common."""

import asyncio
from collections.abc import Coroutine, Iterable
from datetime import tzinfo
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import PlainValidator

from dibs.api import Json
from dibs.cli import errors, times
from dibs.cli.book import handout
from dibs.cli.book.asking import Answer
from dibs.cli.errors import Failure
from dibs.cli.times import zones
from dibs.model.custom_resource import instant

T = TypeVar("T")


def _zone(name: object) -> ZoneInfo:
    if not (found := zones.named(str(name).strip())):
        raise ValueError(f'"{name}" is not a time zone such as Europe/Berlin')
    return found


Zone = Annotated[ZoneInfo, PlainValidator(_zone)]


def length(field: str, typed: str) -> int:
    with errors.about(field):
        if not (seconds := times.length(field, typed)):
            raise Failure("it must be 1s or more")
    return seconds


async def to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """Also if the browser goes away. A second click may have taken its place, and relies on the outcome."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)


def message(lines: Iterable[str], zone: tzinfo) -> str:
    sentences = (times.localized(line, zone).rstrip(".") for line in dict.fromkeys(lines) if line)
    return "\n".join(map(_sentence, sentences))


def _sentence(text: str) -> str:
    """A command at its end gets no full stop, so that it can be copied."""
    begun = text if text.startswith("dibs") else text[0].upper() + text[1:]
    return begun if "kubectl " in text else f"{begun}."


def reply(answer: Answer, fits: bool, lines: Iterable[str], zone: tzinfo) -> Json:
    """An Answer of page/api.d.ts."""
    return {
        "namespace": answer.booking.namespace,
        "name": answer.booking.name,
        "answer": "no" if not fits else "tentative" if answer.tentative else "yes",
        "message": message(lines, zone),
        "firstFree": instant(answer.first_free) if answer.first_free else None,
        "forPods": handout.for_pods(answer.raw) if fits else None,
        "manifest": handout.manifest(answer.raw),
    }
