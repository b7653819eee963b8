"""An event loop that never waits: when nothing is ready, its clock jumps to the next timer."""

import asyncio
import math

# Each round of the loop takes this long, so that code which waits for the clock to move makes progress.
TICK = 0.0001
# A timer that is set again and again for about the same delay is a routine look, from its first repeat on.
# One with a short delay may be a retry that is worth waiting for, so it has more repeats.
LONGEST_ROUTINE, SHORT_SECONDS, SHORT_REPEATS = 3600, 20, 8
# The rounds are counted anew after so many seconds, as a retry every minute adds up over a week.
COUNTED_SECONDS = 12 * 3600


class Restless(Exception):
    """The loop has run for more rounds than it was allowed."""


class VirtualLoop(asyncio.BaseEventLoop):
    """Routine timers are held back until `release_routines`, as a week has 20,000 half minutes.

    That only makes them late, so it can hide no missing trigger. Every other timer fires on time.
    """

    def __init__(self, now, most_rounds):
        super().__init__()
        self.now, self.rounds_left = now, most_rounds
        self._most_rounds, self._counted_since = most_rounds, now
        self._complaint = "the loop does not come to rest"
        self._selector, self._clock_resolution = self, TICK / 10
        self._last = {}  # by callback and arguments: the last timer's delay, its time, and the repeats so far
        self._routines, self._exact_until = [], now

    def time(self):
        return self.now

    def select(self, timeout):
        self.rounds_left -= 1
        if timeout is None or self.rounds_left == 0:
            raise Restless("all tasks wait" if timeout is None else self._complaint)
        self.now += timeout + TICK
        if self.now > self._counted_since + COUNTED_SECONDS:
            self.rounds_left, self._counted_since = self._most_rounds, self.now

    def give_up(self, complaint):
        """Raise `Restless` at the next round."""
        self.rounds_left, self._complaint = 1, complaint

    def call_later(self, delay, callback, *args, context=None):
        if 1 <= delay <= LONGEST_ROUTINE:
            when = self.now + delay
            delay_before, when_before, repeats = self._last.get((callback, args), (0, 0, 0))
            if abs(when - when_before) > 0.5:  # Or else it is the same deadline as before.
                repeats = repeats + 1 if math.isclose(delay, delay_before, rel_tol=0.1) else 0
            self._last[callback, args] = delay, when, repeats
            if repeats and (
                when > self._exact_until if delay >= SHORT_SECONDS else repeats % SHORT_REPEATS == 0
            ):
                self._routines.append(asyncio.TimerHandle(when, callback, args, self, context))
                return self._routines[-1]
        return super().call_later(delay, callback, *args, context=context)

    def release_routines(self, seconds):
        """Let the routine timers fire, and for these seconds hold back only those with a short delay."""
        self._exact_until = self.now + seconds
        for timer in self._routines:
            if not timer.cancelled():
                self.call_at(timer.when(), _run_unless_cancelled, timer)
        self._routines.clear()

    def _process_events(self, _):
        """There are no sockets."""

    def _write_to_self(self):
        """There are no other threads."""


def _run_unless_cancelled(timer):
    if not timer.cancelled():
        timer._run()
