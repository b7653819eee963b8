import time


def until(probe, what, seconds=15):
    """Return the probe's first true result, or fail when the time is up. `what` may be a function."""
    __tracebackhide__ = True
    asked = time.monotonic()
    deadline, pause = asked + seconds, 0.01
    while not (result := probe()):
        if (now := time.monotonic()) > deadline:
            raise AssertionError(f"not within {seconds} s: {what() if callable(what) else what}")
        # A costly probe comes less often, or it would take the CPU from what it waits for.
        time.sleep(max(pause, min(now - asked, 0.5)))
        asked, pause = time.monotonic(), min(pause * 1.3, 0.05)
    return result
