"""Play random weeks, and print their faults and counts. With no COUNT, tell the story of one week."""

import argparse
import logging
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.fake.api_server import stamp
from tests.weeks.week import STEPS, Week


def findings(week, with_missed):
    return week.oracle.faults or (week.oracle.missed if with_missed else [])


def reduced(seed, without, with_missed):
    """The week without each step that its first finding does not need."""
    week = Week(seed, without).play()
    kinds = [finding.kind for finding in findings(week, with_missed)[:1]]
    for part in ["owners", *map(str, reversed(range(STEPS)))] * 2 if kinds else ():
        if part not in without:
            shorter = Week(seed, [*without, part]).play()
            if [finding.kind for finding in findings(shorter, with_missed)[:1]] == kinds:
                week, without = shorter, [*without, part]
    return week, without


def outcome(seed, without, with_missed):
    week = Week(seed, without).play()
    return seed, findings(week, with_missed), week.oracle.counts


def describe(finding):
    return f"{stamp(finding.at)[5:-1]} {finding.kind}: {finding.message}"


def tell(options):
    if options.reduce:
        week, without = reduced(options.first, options.without, options.missed)
        print(f"--without {','.join(without)}")
    else:
        week = Week(options.first, options.without).play()
    print(*week.story, *map(describe, findings(week, options.missed)), sep="\n")
    return bool(week.oracle.faults)


def survey(options):
    seeds, counts = range(options.first, options.first + options.count), Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        play = partial(outcome, without=options.without, with_missed=options.missed)
        for seed, first_findings, of_week in pool.map(play, seeds):
            counts += of_week + Counter(weeks=1)
            for finding in first_findings[:1]:
                print(f"seed {seed}: {describe(finding)}", flush=True)
                counts[f"weeks with: {finding.kind}"] += 1
    print(*(f"{count:7} {what}" for what, count in sorted(counts.items())), sep="\n")
    share = counts["noes that could have been a yes"] / (counts["noes"] or 1)
    print(f"{share:7.2%} of the noes could have been a yes")
    print(f"{sum(os.times()[2:4]) / options.count:7.2f} s of CPU for a week")
    return any(what.startswith("weeks with") for what in counts)


def main():
    parser = argparse.ArgumentParser("python -m tests.weeks", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", help="how many seeds")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument(
        "--reduce", action="store_true", help="leave out the steps that the fault does not need"
    )
    parser.add_argument("--missed", action="store_true", help="list each no that could have been a yes")
    parser.add_argument(
        "--without",
        type=lambda text: text.split(","),
        default=[],
        help="kinds of step, rules or step numbers",
    )
    options = parser.parse_args()
    if os.environ.get("PYTHONHASHSEED") != "0":  # dibs goes through sets of names, whose order must repeat.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    logging.getLogger("dibs").propagate = False
    sys.exit(survey(options) if options.count else tell(options))


if __name__ == "__main__":
    main()
