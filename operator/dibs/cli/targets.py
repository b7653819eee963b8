"""Objects as kubectl names them: `pod/web`, `pods/web`, `po web`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dibs.cli.errors import Failure
from dibs.cluster import kinds
from dibs.cluster.kinds import Kind

NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


class Resource(NamedTuple):
    word: str
    kind: Kind
    short: str = ""
    namespaced: bool = True
    plain: str = ""  # what dibs's messages call it, if kubectl does not know that word

    def answers_to(self, word: str) -> bool:
        """Also with its group, as `kubectl get -o name` prints it."""
        name, _, group = word.lower().partition(".")
        in_group = not group or f"/{group}/" in self.kind.prefix
        return in_group and name in filter(None, (self.word, self.kind.plural, self.short, self.plain))

    def path(self, namespace: str, name: str = "") -> str:
        return self.kind.path(checked(namespace) if self.namespaced else "", name and checked(name))


POD = Resource("pod", kinds.PODS, "po")
RESERVATION = Resource("reservation", kinds.RESERVATIONS, "rsv", namespaced=False)
SET = Resource("reservationset", kinds.SETS, "rsvset", namespaced=False, plain="set")
QUEUE = Resource("reservationqueue", kinds.QUEUES, "rsvq", namespaced=False, plain="queue")
BOOKING = Resource("booking", kinds.BOOKINGS)
MAINTENANCE = Resource("maintenancewindow", kinds.MAINTENANCE, "maint", namespaced=False, plain="maintenance")
DEPLOYMENT = Resource("deployment", kinds.DEPLOYMENTS, "deploy")
STATEFUL_SET = Resource("statefulset", kinds.STATEFUL_SETS, "sts")
JOB = Resource("job", kinds.JOBS)
CRON_JOB = Resource("cronjob", Kind("/apis/batch/v1", "cronjobs"), "cj")
NODE = Resource("node", kinds.NODES, namespaced=False)
NAMESPACE = Resource("namespace", kinds.NAMESPACES, namespaced=False)

EXPLAINED = (POD, RESERVATION, SET, QUEUE, BOOKING, MAINTENANCE, DEPLOYMENT, STATEFUL_SET, JOB, CRON_JOB)
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, JOB, CRON_JOB, POD)


def checked(name: str) -> str:
    """A name that Kubernetes could have given, and so one that is safe in a URL."""
    if not NAME.fullmatch(name):
        raise Failure(f'"{name}" is not a valid name: use lower-case letters, digits, "-" and "."')
    return name


def parse(first: str, second: str | None, among: Sequence[Resource]) -> tuple[Resource, str]:
    resource, name = parse_any(first, second, among)
    if isinstance(resource, str):
        raise _unexpected(first, second, among)
    return resource, name


def parse_any(first: str, second: str | None, among: Sequence[Resource]) -> tuple[Resource | str, str]:
    """A kind that is not among these stays a word, for API discovery to find."""
    word, slash, name = first.partition("/")
    if not word or bool(slash) == bool(second):
        raise _unexpected(first, second, among)
    return next((each for each in among if each.answers_to(word)), word), checked(second or name)


def _unexpected(first: str, second: str | None, among: Sequence[Resource]) -> Failure:
    forms = " or ".join(f"{each.word}/NAME" for each in among)
    given = f"{first} {second}" if second else first
    return Failure(f'expected {forms}, not "{given}"')
