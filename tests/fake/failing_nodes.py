"""The two teams, on nodes that die, are cordoned or lose GPUs."""

from tests.fake.bookings import GPU, Teams
from tests.fake.simulation import load

YES, NO_ROOM, LOST = ("True", "Confirmed"), ("False", "NoRoom"), ("False", "CapacityLost")


class FailingNodes(Teams):
    def settle(self, seconds=0):
        """With the few seconds that closing a node takes."""
        return super().settle(seconds) + super().settle(3)

    def cordon(self, on=True, name="n1"):
        self.patch(name, spec={"unschedulable": on})
        self.settle()

    def power(self, on, name="n1"):
        self.patch(name, status={"conditions": [{"type": "Ready", "status": "True" if on else "Unknown"}]})
        self.settle()

    def set_healthy_gpus(self, name, count):
        self.patch(name, status={"capacity": {GPU: "8"}, "allocatable": {GPU: str(count)}})

    def fits(self, name, pods):
        """No bound pod stops when a device fails, and a new pod needs only what it requests."""
        if not (coming := [pod for pod in pods if not pod.node]):
            return load(pods)[GPU] <= 8000
        room = self.cache.nodes[name].allocatable
        return all(load(pods)[key] <= room.get(key, 0) for key in load(coming))
