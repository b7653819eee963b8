"""The operator's process: its logging, its event loop and its exit status."""

import asyncio
import logging
import sys

import kopf
import uvloop
from pythonjsonlogger.orjson import OrjsonFormatter

from dibs.cluster import credentials, kinds
from dibs.cluster.client import ApiError, Client
from dibs.control import handlers, settings, uninstall  # noqa: F401  (the import registers the handlers)


def main() -> str | None:
    """Run until a signal comes. Return what kept it from starting, if anything did."""
    try:
        _set_up_logging(settings.load().log_level)
        uvloop.run(_run())
    except (settings.BadSetting, credentials.NoCluster) as error:
        return f"dibs: {error}"
    except Exception as error:
        # Kopf wraps what a startup handler raises, such as the error for a port that is taken.
        if not isinstance(error.__cause__, OSError | ApiError):
            raise
        return f"dibs: {error.__cause__}"
    return None


def _set_up_logging(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(
        OrjsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("dibs").setLevel(level.upper())


async def _run() -> None:
    # Kopf only warns of a missing kind, and would never look for it again.
    client = Client(await credentials.load())
    try:
        for kind in kinds.WATCHED_BY_KOPF:
            await client.get(kind.path(), limit="1")
    except ApiError as error:
        cause = "the CRD is missing: install the chart, or apply crds/" if error.code == 404 else error
        raise credentials.NoCluster(f"cannot list {kind.plural}: {cause}") from error
    finally:
        await client.close()
    memo, started = kopf.Memo(), asyncio.Event()
    beside = asyncio.create_task(_make_room_for_cleanup(memo, started))
    try:
        await kopf.operator(clusterwide=True, standalone=True, memo=memo, ready_flag=started)
    finally:
        beside.cancel()


async def _make_room_for_cleanup(memo: kopf.Memo, started: asyncio.Event) -> None:
    await started.wait()
    await uninstall.make_room(memo.operator.client, memo.operator.cache, memo.operator.settings.namespace)
