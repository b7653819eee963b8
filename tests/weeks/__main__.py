"""Play random weeks, and print their faults and counts. With no count, tell the story of one week."""

import argparse
import os
import sys
from collections import Counter
from itertools import repeat

from tests.fake.api_server import stamp
from tests.weeks.playing import needless_parts, play, players


def describe(finding):
    return f"{stamp(finding.at)[5:-1]} {finding.kind}: {finding.message}"


def _kind(options):
    if options.accounts:
        return options.plant, options.evict, "accounts"
    if options.lending:
        return options.plant, options.evict, "lent hour" if options.hour else "lent week"
    return options.plant, options.evict, "jobs" if options.booked_jobs else options.hour


def tell(options):
    seed, without = options.first, options.without
    with players(1) as pool:
        if options.reduce:
            without = pool.submit(needless_parts, seed, without, *_kind(options)).result()
            print(f"--without {','.join(without)}")
        outcome = pool.submit(play, seed, without, *_kind(options)).result()
    print(*outcome.story, *map(describe, outcome.missed + outcome.faults), sep="\n")
    return bool(outcome.faults)


def survey(options):
    seeds, counts = range(options.first, options.first + options.count), Counter()
    with players(options.jobs) as pool:
        outcomes = pool.map(play, seeds, *map(repeat, (options.without, *_kind(options))), chunksize=4)
        for seed, outcome in zip(seeds, outcomes, strict=True):
            counts += outcome.counts + Counter(weeks=1)
            counts.update(f"weeks with the fault: {fault.kind}" for fault in outcome.faults[:1])
            for finding in outcome.missed + outcome.faults[:1]:
                print(f"seed {seed}: {describe(finding)}", flush=True)
    print(*(f"{count:7} {what}" for what, count in sorted(counts.items())), sep="\n")
    for whole in ("noes", "noes that others caused"):
        share = counts["noes that could have been a yes"] / (counts[whole] or 1)
        print(f"{share:7.2%} of the {whole} could have been a yes")
    print(f"{(os.times().children_user + os.times().children_system) / len(seeds):7.2f} s of CPU for a week")
    return any(what.startswith("weeks with") for what in counts)


def main():
    parser = argparse.ArgumentParser("python -m tests.weeks", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", help="how many seeds")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--reduce", action="store_true", help="leave out what the fault does not need")
    parser.add_argument("--hour", action="store_true", help="play the short stories of hour.py")
    parser.add_argument("--booked-jobs", action="store_true", help="play those of job_hour.py")
    parser.add_argument("--lending", action="store_true", help="with borrowers, and queues that lend")
    parser.add_argument("--accounts", action="store_true", help="with the accounts and the Standings")
    parser.add_argument("--evict", choices=["Never", "Later", "Any"], help="by default, the seed picks it")
    parser.add_argument("--plant", help="a fault from planted.py")
    parser.add_argument(
        "--without",
        type=lambda text: text.split(","),
        default=[],
        help="names or numbers of steps, and names of template rules, with commas between them",
    )
    options = parser.parse_args()
    sys.exit(survey(options) if options.count else tell(options))


if __name__ == "__main__":
    main()
