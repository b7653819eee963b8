"""The chart values under `colocation`, as the operator gets them."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from dibs.api import selectors
from dibs.api.selectors import Selector

Feature = Literal["OverSubscription", "Eviction", "Resources"]
Percent = Annotated[int, Field(ge=1, le=100)]
ResourceName = Annotated[str, Field(pattern=r"^[^/\s]+/[^/\s]+$")]
LENT = ("cpu", "memory")


def _minute(text: object) -> int:
    time = datetime.strptime(str(text), "%H:%M")
    return 60 * time.hour + time.minute


Minute = Annotated[int, BeforeValidator(_minute)]


class Values(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")


class Expression(Values):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = []


class PodSelector(Values):
    match_labels: dict[str, str] = {}
    match_expressions: list[Expression] = []

    @cached_property
    def parsed(self) -> Selector:
        return selectors.parse(self.model_dump(by_alias=True))


class TimePolicy(Values):
    name: str
    selector: PodSelector
    start_time: Minute
    end_time: Minute
    time_zone: ZoneInfo = ZoneInfo("UTC")
    target: Literal["LC", "HLS", "LS", "BE"] = Field(alias="targetQoSLevel")


class Watermark(Values):
    high: Percent
    low: Percent

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self


class Watermarks(Values):
    cpu: Watermark = Watermark(high=80, low=60)
    memory: Watermark = Watermark(high=85, low=70)


class Colocation(Values):
    enabled: bool = False
    features: list[Feature] = ["OverSubscription", "Eviction", "Resources"]
    cpu_resource_name: ResourceName = "dibs.dev/batch-cpu"
    memory_resource_name: ResourceName = "dibs.dev/batch-memory"
    node_selector: Annotated[str, Field(pattern=r"^([^=,!]+=[^=,]*(,[^=,!]+=[^=,]*)*)?$")] = (
        "dibs.dev/colocation=true"
    )
    ratio: Percent = 60
    watermarks: Watermarks = Watermarks()
    interval_seconds: Annotated[int, Field(ge=1)] = 15
    stale_seconds: Annotated[int, Field(ge=1)] = 120
    time_policies: list[TimePolicy] = []

    def on(self, feature: Feature) -> bool:
        return self.enabled and feature in self.features

    @property
    def policies(self) -> list[TimePolicy]:
        return self.time_policies if self.enabled else []

    @cached_property
    def batch_names(self) -> dict[str, str]:
        """By the native resource."""
        return {"cpu": self.cpu_resource_name, "memory": self.memory_resource_name}

    @cached_property
    def nodes(self) -> Selector:
        pairs = (each.partition("=") for each in self.node_selector.split(",") if each)
        return selectors.equal_to({key.strip(): value.strip() for key, _, value in pairs})
