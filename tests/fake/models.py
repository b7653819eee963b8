"""A cluster in memory with two GPU models, and what its leader publishes."""

import asyncio

from dibs.api import names
from dibs.control.bookings import free as publisher
from dibs.model.bookings.outlook import Outlook
from dibs.scheduling.calendar import free
from tests.fake.bookings import Teams, gpu_node


def on(model):
    return {"nodeSelector": {names.GPU_MODEL_LABEL: model}}


def mixed(shown="", **config):
    """16 of A100 and 8 of H100. The queues of the teams in `shown` show their holders."""
    teams = Teams(0, **config)
    for name, model in (("a1", "A100"), ("a2", "A100"), ("h1", "H100")):
        teams.add(gpu_node(name, labels={names.GPU_MODEL_LABEL: model}))
    for team in shown:
        teams.patch(team, spec={"showHolders": True})
    return teams


def published(teams, stored=None):
    """`stored` itself, if the leader would not write."""
    wanted = free.to_publish(stored, asyncio.run(publisher.add_up(teams.cache, teams.now)))
    return Outlook.model_validate_json(wanted.as_text()) if wanted else stored
