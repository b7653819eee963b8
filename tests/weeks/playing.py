"""Plays weeks in processes of their own, where a seed always gives the same week."""

import contextlib
import logging
import multiprocessing
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple
from unittest import mock

from tests.weeks.accounted import AccountedWeek
from tests.weeks.hour import Hour
from tests.weeks.job_hour import JobHour
from tests.weeks.lending import LendingHour, LendingWeek
from tests.weeks.oracle import Fault
from tests.weeks.week import Week

# By the argument `short`.
STORIES = {
    False: Week,
    True: Hour,
    "jobs": JobHour,
    "lent week": LendingWeek,
    "lent hour": LendingHour,
    "accounts": AccountedWeek,
}


class Outcome(NamedTuple):
    faults: list[Fault]
    missed: list[Fault]  # the noes that could have been a yes
    counts: Counter
    story: list[str]


@contextlib.contextmanager
def players(count):
    """dibs goes through sets of names, whose order depends on the hash seed of the process."""
    spawning = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, PYTHONHASHSEED="0"), ProcessPoolExecutor(count, spawning) as pool:
        yield pool


def play(seed, without=(), plant=None, evict=None, short=False):
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(logging.getLogger("dibs"), "propagate", False))
        if plant:
            from tests.weeks import planted  # Without it, the weeks also run on earlier versions of dibs.

            patches.enter_context(planted.FAULTS[plant])
        week = STORIES[short](seed, without, evict).play()
    return Outcome(week.oracle.faults, week.oracle.missed, week.oracle.counts, week.story)


def needless_parts(seed, without, plant, evict, short):
    """What the week can do without and still have its first fault, or else its first needless no."""

    def first_kind(left_out):
        outcome = play(seed, left_out, plant, evict, short)
        return [finding.kind for finding in (outcome.faults or outcome.missed)[:1]]

    if kind := first_kind(without):
        for part in ["owners", *map(str, reversed(range(STORIES[short].STEPS)))] * 2:
            if part not in without and first_kind([*without, part]) == kind:
                without = [*without, part]
    return without
