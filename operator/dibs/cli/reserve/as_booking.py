"""`dibs reserve` for a team: a Booking that starts now."""

import time

from dibs.api import Json, names
from dibs.cli.book import asking, drafting, view
from dibs.cli.check import access
from dibs.cli.connection import Connection
from dibs.cluster import kinds

PATIENCE_SECONDS = 30


async def is_the_only_way(cluster: Connection, manifest: Json) -> bool:
    """Whether the user may create a Booking, and may not create this."""
    plural, group = f"{manifest['kind'].lower()}s", manifest["apiVersion"].partition("/")[0]
    if await access.allowed(cluster.client, "create", plural, "", group=group):
        return False
    return await access.allowed(
        cluster.client, "create", kinds.BOOKINGS.plural, cluster.namespace, group=names.OWN_GROUP
    )


async def make(cluster: Connection, manifest: Json, name: str, apply: bool) -> Json:
    booking = drafting.named(drafting.from_reservation(manifest), cluster.namespace, name)
    if not apply:
        return booking
    asking.take_sigterm_for_ctrl_c()
    answer = await asking.ask(cluster, booking, time.monotonic() + PATIENCE_SECONDS)
    view.warn_or_fail(answer, None, advice="`dibs book --earliest` takes it")
    return answer.raw
