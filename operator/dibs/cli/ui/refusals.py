"""What the page is told when a call fails."""

import logging

from aiohttp import web
from pydantic import ValidationError

from dibs.api import Json
from dibs.cli.errors import Failure
from dibs.cluster.client import ApiError
from dibs.cluster.credentials import NoCluster
from dibs.cluster.exec_plugin import PluginFailed

log = logging.getLogger(__name__)

EXPIRED = "the cluster does not accept your login, which may have expired: log in again"


class Refusal(Exception):
    def __init__(self, status: int, message: str, field: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.field = field

    def as_json(self) -> Json:
        return {"error": str(self), **({"field": self.field} if self.field else {})}


def of(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case Failure(__cause__=ApiError(code=401) as cause):
            return of(cause)
        case Failure():
            return Refusal(400, str(error), error.field)
        case NoCluster() | PluginFailed() | ApiError(__cause__=PluginFailed()):
            return Refusal(401, str(error))
        case ApiError(code=401):
            return Refusal(401, EXPIRED)
        case ApiError():  # The API server's message of a 403 names the user, the verb and the resource.
            return Refusal(502 if error.transient or error.code < 400 else error.code, str(error))
        case TimeoutError():
            return Refusal(502, "the cluster has not answered in time")
        case web.HTTPException():
            return Refusal(error.status, error.reason.lower())
    log.error("A call of the page has failed", exc_info=error)
    return Refusal(500, "dibs has failed at this, and its server's log says why")


def of_input(error: ValidationError) -> Refusal:
    first = error.errors()[0]
    field = str(first["loc"][0]) if first["loc"] else ""
    message = f"{field} is required" if first["type"] == "missing" else first["msg"]
    return Refusal(400, message.removeprefix("Value error, "), field)
