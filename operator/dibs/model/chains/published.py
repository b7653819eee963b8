"""The kinds that the operator follows, as it publishes them for users who cannot read its settings."""

import orjson

from dibs.model.chains.controllers import Controller
from dibs.model.chains.links import Chains
from dibs.model.store import Unread

KEY = "controllers.json"


def write(chains: Chains) -> str:
    """A kind that the cluster lacks counts as followed, as it will be once it is installed."""
    entries = []
    for each in chains.watched:
        unread = chains.stores[each.key].unread
        entries.append(
            each.as_json() | ({"unread": unread.name} if unread and chains.obstacle(each.key) else {})
        )
    return orjson.dumps(entries).decode()


def read(chains: Chains, text: str) -> None:
    """Make these chains as blind as the operator's, and no more."""
    for entry in orjson.loads(text):
        chains.follow([controller := Controller.parse(entry)])
        if "unread" in entry:
            chains.stores[controller.key].unlist(Unread[entry["unread"]])
