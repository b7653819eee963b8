"""What can happen to a write in memory. Each is called in its place, and is given the write to make."""

from dibs.cluster.client import ApiError

LATE = {"pods late": {"pods": 0.3}, "reservations late": {"reservations": 0.3, "reservationsets": 0.3}}


def succeed(lab, scene, write):
    return write()


def kill(lab, scene, write):
    try:
        return write()
    finally:
        lab.kill()


def fail(lab, scene, write):
    raise ApiError(503, "the server is unavailable")


def lose_reply(lab, scene, write):
    """The client repeats the write."""
    write()
    return write()


def after_it(mishap, first=succeed):
    def fault(lab, scene, write):
        try:
            return first(lab, scene, write)
        finally:
            mishap(lab, scene)

    return fault
