"""The answer to a booking, for people."""

from datetime import tzinfo

from dibs.cli import bookings, errors, output, times
from dibs.cli.book.asking import Answer
from dibs.cli.errors import Failure
from dibs.cli.options import Format
from dibs.model import Booking, amounts
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Reason


def tell(answer: Answer, zone: tzinfo | None, form: Format | None) -> None:
    if form:
        output.dump(answer.raw, form)
    elif answer.confirmed:
        print(errors.printable(f"booking/{answer.booking.name} confirmed: {_describe(answer.booking, zone)}"))
    warn_or_fail(answer, zone)


def warn_or_fail(answer: Answer, zone: tzinfo | None, advice: str = "") -> None:
    """Warns of the limits of a yes, and raises Failure for a no."""
    booking, said = answer.booking, answer.booking.condition(conditions.CONFIRMED)
    if not answer.confirmed:
        window = bookings.window(booking)
        when = f" for {times.shown(window.start, zone)}" if window else ""
        refusal = f"not booked{when} ({said.reason}): {said.message}"
        if not answer.first_free:
            too_wide = "on a node with too little" in refusal and not advice
            raise Failure(refusal + (". An amount can be split with --nodes" if too_wide else ""))
        errors.warn(refusal)
        advice = advice or f"use --at {times.typed(answer.first_free, zone)}, or add --earliest"
        raise Failure(f"the first free slot starts {times.shown(answer.first_free, zone)}: {advice}")
    if said.reason == Reason.AUTOSCALED:
        errors.warn(said.message or "")
    for kind in (conditions.BLOCKED, conditions.WARNING):
        if message := booking.condition(kind).message:
            errors.warn(message)


def _describe(booking: Booking, zone: tzinfo | None) -> str:
    what, window = amounts.describe(bookings.total(booking)), bookings.window(booking)
    when = f"from {times.shown(window.start, zone)} to {times.shown(window.end, zone)}" if window else ""
    return ", ".join(filter(None, (what, when)))
