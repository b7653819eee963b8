"""The operator with one part broken on purpose: `python mutants.py NAME`."""

import sys
import uuid

from dibs.api.names import Role
from dibs.control import manifests, process
from dibs.control.holds import Holds
from dibs.scheduling import routing


def command(name):
    return [sys.executable, "-P", __file__, name]


def no_bridge():
    """Bridges exist only in the operator's mind."""
    create = Holds.create

    async def imagine(self, step):
        if step.role is not Role.BRIDGE:
            return await create(self, step)
        raw = manifests.pod(step, self._state, self._settings)
        raw["metadata"].update(namespace=self._settings.holds_namespace, uid=str(uuid.uuid4()))
        return self._state.pods.put(raw["metadata"]["uid"], self._state.pods.parse(raw))

    async def forget(self, bridge):
        self._state.pods.put(bridge.uid, None)

    Holds.create, Holds.release, Holds.spend = imagine, forget, forget


def router_raises():
    routing.decide = None


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    sys.exit(process.main())
