"""Usage: python -m dibs.sandbox.nodes KUBECONFIG"""

import asyncio
import logging
import sys
from pathlib import Path

import uvloop

from dibs.sandbox.nodes.client import Client
from dibs.sandbox.nodes.fleet import Fleet


async def simulate(kubeconfig: Path) -> None:
    async with asyncio.TaskGroup() as tasks:
        Fleet(Client(kubeconfig), tasks).start()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    uvloop.run(simulate(Path(sys.argv[1])))
