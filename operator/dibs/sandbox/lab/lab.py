"""A sandbox that is lived in by the time that it is ready."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from dibs.sandbox.lab import cluster, past, week
from dibs.sandbox.sandbox import Sandbox


class Lab(Sandbox):
    """Its kubeconfig has a context for each team. The bookings keep to the days and hours of `zone`."""

    def __init__(self, directory: Path, zone: ZoneInfo, **options: Any) -> None:
        super().__init__(directory, **options)
        self._zone = zone

    def _before_operator(self) -> None:
        past.record(self, datetime.now(UTC).date())

    def _before_ready(self) -> None:
        cluster.build(self)
        week.fill(self, datetime.now(self._zone))
