"""The answer to a booking, for people."""

import sys
import time
from collections.abc import Sequence
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

import typer

from dibs.cli import bookings, errors, output, times
from dibs.cli.book import joining, repeating
from dibs.cli.book.asking import Answer
from dibs.cli.errors import Failure
from dibs.cli.options import Format
from dibs.model import Booking, amounts
from dibs.scheduling import conditions
from dibs.scheduling.calendar import answers
from dibs.scheduling.conditions import Reason

# 1 is for a no, and 2 for a mistake in the command line.
TENTATIVE_STATUS = 3


def tell(answer: Answer, zone: tzinfo | None, form: Format | None, more: Sequence[str] = ()) -> None:
    """`more` has lines to follow a yes."""
    if form:
        output.dump(answer.raw, form)
    elif answer.kept:
        word = "tentative" if answer.tentative else "confirmed"
        print(errors.printable(f"booking/{answer.booking.name} {word}: {describe(answer.booking, zone)}"))
    repeats = repeating.describe(answer.raw, zone) if answer.kept else []
    for line in [*repeats, *joining.describe(answer.booking), *more] if answer.kept else ():
        print(errors.printable(line), file=sys.stderr if form else sys.stdout)
    warn_or_fail(answer, zone)
    if answer.tentative:
        raise typer.Exit(TENTATIVE_STATUS)


def warn_or_fail(answer: Answer, zone: tzinfo | None, advice: str = "") -> None:
    """Warns of the limits of a yes, and raises Failure for a no."""
    booking, said = answer.booking, answer.booking.condition(conditions.CONFIRMED)
    if not answer.kept:
        window = bookings.window(booking)
        when = f" for {times.shown(window.start, zone)}" if window else ""
        cause = ", as with --firm this answer is a no" if answer.tentative else f" ({said.reason})"
        message = (said.message or "").replace(
            answers.HAS_PLACE, "It would be tentative: it fits the calendar"
        )
        refusal = f"not booked{when}{cause}: {message}"
        if answer.tentative and not answer.first_free:
            errors.warn(refusal)
            raise Failure("no firm slot is known, then or later: leave out --firm to take a place and wait")
        if not answer.first_free:
            too_wide = is_too_wide(answer) and not advice
            raise Failure(refusal + (". An amount can be split with --nodes" if too_wide else ""))
        errors.warn(refusal)
        advice = advice or f"use --at {_to_type(answer, zone)}, or add --earliest"
        slot = "firm" if answer.tentative else "free"
        raise Failure(f"the first {slot} slot starts {times.shown(answer.first_free, zone)}: {advice}")
    if answer.tentative:
        _warn_of_wait(answer, zone)
    for caveat in caveats(answer):
        errors.warn(caveat)


def is_too_wide(answer: Answer) -> bool:
    """Whether a no is because no node is as large as one part."""
    said = answer.booking.condition(conditions.CONFIRMED).message or ""
    return not answer.first_free and "on a node with too little" in said


def caveats(answer: Answer) -> list[str]:
    """The limits of a yes, in the operator's words."""
    booking, said = answer.booking, answer.booking.condition(conditions.CONFIRMED)
    found = (
        said.reason == Reason.AUTOSCALED and said.message,
        not answer.tentative and booking.condition(conditions.BLOCKED).message,
        booking.condition(conditions.WARNING).message,
    )
    return [each for each in found if each]


def _to_type(answer: Answer, zone: tzinfo | None) -> str:
    """A repeat needs the name of its zone, and not only the offset."""
    if isinstance(zone, ZoneInfo) and answer.booking.times and answer.booking.times.recurs:
        return f'"{datetime.fromtimestamp(answer.first_free, zone):%Y-%m-%d %H:%M} {zone.key}"'
    return times.typed(answer.first_free, zone)


def _warn_of_wait(answer: Answer, zone: tzinfo | None) -> None:
    booking, said = answer.booking, answer.booking.condition(conditions.CONFIRMED)
    errors.warn(f"this is not a yes, and it may start late or never. {said.message}")
    errors.warn(
        f"to wait until it is firm: kubectl wait -n {booking.namespace} booking/{booking.name}"
        " --for=condition=Confirmed --timeout=-1s"
    )
    if first := answer.first_free:
        errors.warn(
            f"the first firm slot starts {times.shown(first, zone)}:"
            f" to take that instead, delete this booking and use --at {times.typed(first, zone)}"
        )


def lateness(booking: Booking, zone: tzinfo | None) -> list[str]:
    window = bookings.window(booking)
    said = window and times.passed(window.start, window.end, time.time(), zone)
    return [said] if said else []


def describe(booking: Booking, zone: tzinfo | None) -> str:
    what, window = amounts.describe(bookings.total(booking)), bookings.window(booking)
    when = f"from {times.shown(window.start, zone)} to {times.shown(window.end, zone)}" if window else ""
    return ", ".join(filter(None, (what, when)))
