"""A cluster in memory that notes places in line, has the policy dibs-places, and can be backed up."""

import asyncio
import copy

from dibs.api import names
from dibs.cluster.client import ApiError
from dibs.control.bookings import places
from dibs.scheduling.actions import RequeueAt
from tests.fake.bookings import Teams
from tests.fake.client import FakeClient

DROPPED = ("uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences")


class Guarded(FakeClient):
    async def call(self, method, path, body=None, kind="", query=None, **more):
        if method != "PATCH" or not query:
            return await super().call(method, path, body, kind, query, **more)
        if self._cluster.guarded:
            raise ApiError(422, places.IN_FORCE, reason="Invalid")
        return {}


class Restorable(Teams):
    guarded = True

    def restart(self):
        self.client = Guarded(self)
        super().restart()

    def step(self):
        controller = self.bookings.places
        for uid in [*self.cache.bookings, *self.cache.sets]:
            if not isinstance(action := controller.plan(uid), RequeueAt):
                asyncio.run(controller.execute(uid, action))
                self.log.append(type(action).__name__)
                return True
        return super().step() or any(
            not isinstance(controller.plan(uid), RequeueAt)
            for uid in [*self.cache.bookings, *self.cache.sets]
        )

    def ask(self, manifest):
        """A second apart from the last request."""
        self.now += 1
        self.add({**manifest, "metadata": {**manifest["metadata"], "generation": 1}})
        return self.answer(manifest["metadata"]["name"])

    def record(self, name):
        records = [*self.cache.bookings.values(), *self.cache.sets.values()]
        return next(record for record in records if record.name == name)

    def answers(self, *names):
        return [self.answer(name)[1] for name in names]

    def backup(self, *kinds):
        """By name, as Velero restores them."""
        self.settle()
        saved = {}
        for raw in self.objects.values():
            if raw["kind"] in kinds:
                kept = {key: value for key, value in raw["metadata"].items() if key not in DROPPED}
                saved[kept["name"]] = copy.deepcopy({**raw, "metadata": kept, "status": {}})
        return saved

    def successor(self, nodes=3, **fields):
        """A new cluster, ten minutes later."""
        cluster = Restorable(nodes, **fields)
        cluster.now = self.now + 600
        return cluster

    def restore(self, *saved):
        for raw in saved:
            identity = {"uid": f"restored-{raw['metadata']['name']}", "generation": 1}
            self.add({**raw, "metadata": {**raw["metadata"], **identity}})

    def note_of(self, name):
        return self.objects[self.record(name).uid]["metadata"]["annotations"][names.PLACE_IN_LINE]
