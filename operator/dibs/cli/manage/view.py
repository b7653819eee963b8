"""What has become of a booking, for people."""

import sys
from datetime import tzinfo

import typer

from dibs.cli import errors, output, times
from dibs.cli.book.view import TENTATIVE_STATUS
from dibs.cli.errors import Failure
from dibs.cli.manage.actions import Changed, Done
from dibs.cli.options import Format


def tell(done: Done, form: Format | None) -> None:
    if form:
        output.dump(done.stored, form)
    for line in (done.headline, *done.lines):
        print(errors.printable(line), file=sys.stderr if form else sys.stdout)


def tell_change(changed: Changed, zone: tzinfo | None, form: Format | None) -> None:
    """Raises Failure for a no."""
    edited, answer = changed.edited, changed.edited.answer
    if edited.fits:
        tell(Done(edited.stored, changed.headline, changed.lines), form)
        if answer.tentative:
            raise typer.Exit(TENTATIVE_STATUS)
        return
    if form:
        output.dump(edited.stored, form)
    lines, booking = [changed.headline, *changed.lines], answer.booking
    if answer.first_free and booking.times and not booking.times.recurs:
        length = times.duration(round(booking.times.schedule.duration))
        slot = f"--at {times.typed(answer.first_free, zone)} --for {length}"
        lines.append(
            f"to take that slot: kubectl dibs move -n {booking.namespace} booking/{booking.name} {slot}"
        )
    for line in lines[:-1]:
        errors.warn(line)
    raise Failure(lines[-1])
