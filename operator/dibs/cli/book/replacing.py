"""`dibs book --replace`. The policy dibs-places checks the user's right, and the calendar decides."""

import re
from typing import NamedTuple

from dibs.api import Json, names
from dibs.cli import errors, targets
from dibs.cli.book.asking import Answer
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cluster.client import ignoring
from dibs.scheduling import conditions
from dibs.scheduling.calendar import answers


class Replaced(NamedTuple):
    namespace: str
    name: str


def parse(text: str) -> Replaced:
    if not re.fullmatch(r"[a-z0-9-]{1,63}/[a-z0-9.-]{1,63}", text):
        raise Failure(f'--replace: expected NAMESPACE/NAME, such as vision/train, not "{text}"')
    return Replaced(*text.split("/"))


def marked(booking: Json, replaced: Replaced) -> Json:
    annotations = {**booking["metadata"].get("annotations", {}), names.REPLACES_BOOKING: "/".join(replaced)}
    return {**booking, "metadata": {**booking["metadata"], "annotations": annotations}}


async def check(cluster: Connection, replaced: Replaced) -> None:
    """Raises Failure for a mistyped name. The right to delete a Booking is enough, so a 403 passes."""
    with ignoring(403):
        if await cluster.client.find(targets.BOOKING.path(*replaced)) is None:
            raise Failure(f'--replace: there is no booking "{replaced.name}" in {replaced.namespace}')


def tell_outcome(answer: Answer, replaced: Replaced) -> None:
    """Say what has become of the other booking."""
    booking, other = answer.booking, "/".join(replaced)
    place = booking.status.place_in_line
    if answer.kept and answers.REPLACED in (booking.condition(conditions.CONFIRMED).message or ""):
        errors.warn(
            f"booking {other} is displaced: it has lost its room for this time, and waits for other room"
        )
    elif answer.kept:
        errors.warn(f"booking {other} keeps its room, as this fits without it")
    elif not (answer.tentative or (place and place.replaces)):
        errors.warn("--replace was ignored: the admission policy dibs-places is not in force")
