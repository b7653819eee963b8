import time


def until(probe, what, seconds=15):
    """Return the probe's first true result, or fail when the time is up. `what` may be a function."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {seconds} s: {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
