"""`dibs demo`: the story of two reservations and two bookings, on a sandbox that lasts only that long."""

from dibs.cli.sandbox import Kubernetes, running
from dibs.sandbox import versions


def demo(kubernetes: Kubernetes = versions.KUBERNETES) -> None:
    """Watch a stranger kept out, an owner let in, an expiry and two bookings, on a local cluster."""
    with running(directory=None, nodes=2, kubernetes=kubernetes) as box:
        from dibs.sandbox import story

        story.tell(box)
