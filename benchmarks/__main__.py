"""Run the benchmarks, and print each figure beside its target."""

import argparse
import inspect
import signal
import time
from pathlib import Path

import uvloop

from benchmarks import (
    answers,
    backlog,
    calendar,
    devices,
    everyday,
    failover,
    figures,
    gang,
    largest,
    leader,
    lending,
    loans,
    neighbours,
    pace,
    page,
    replay,
    scale,
    scaleup,
    webhook,
    writes,
)
from dibs.sandbox import programs

PARTS = {
    part.__name__.removeprefix("benchmarks."): part.run
    for part in (
        pace,
        scaleup,
        everyday,
        devices,
        gang,
        backlog,
        lending,
        loans,
        scale,
        writes,
        failover,
        answers,
        neighbours,
        largest,
        webhook,
        calendar,
        page,
        leader,
        replay,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="a tiny smoke run, whose figures mean little")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs of each part (default: 3)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the figures and samples as JSON")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the figures of pace as SVG")
    options = parser.parse_args()
    names = options.names or list(PARTS)
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"no benchmark is named {unknown[0]}: choose from {', '.join(PARTS)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.plot and "pace" not in names:
        parser.error("--plot draws pace, so name that too")
    for path in filter(None, (options.out, options.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no directory {path.parent}")

    # Clean up after SIGTERM as after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    programs.fetch()  # A download runs an event loop of its own, so it cannot begin inside a part.
    results = {}
    for name in names:
        began = time.monotonic()
        found = PARTS[name](options.quick, options.runs)
        results[name] = uvloop.run(found) if inspect.iscoroutine(found) else found
        figures.progress(f"{name} took {time.monotonic() - began:.0f} s")
        figures.show(name, results[name])
        if options.out:
            figures.save(options.out, results, options.quick)
        if options.plot and name == "pace":
            from benchmarks import plot  # matplotlib takes a second to load

            plot.draw(options.plot, [each.samples for each in results[name]])


if __name__ == "__main__":
    main()
