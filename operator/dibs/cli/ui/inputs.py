"""What the inputs of several endpoints are made of."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from dibs.api.fields import Model
from dibs.cli import targets
from dibs.cli.errors import Failure

LONGEST_PERIOD = timedelta(days=93)


def name(typed: str) -> str:
    """A name as Kubernetes has it, and so one that is safe in a path."""
    try:
        return targets.checked(typed.strip().lower())
    except Failure as error:
        raise ValueError(str(error)) from None


def _in_our_time(time: AwareDatetime) -> AwareDatetime:
    if not 2000 <= time.year < 3000:
        raise ValueError(f"the year {time.year} is out of range")
    return time


Name = Annotated[str, AfterValidator(name)]
Instant = Annotated[AwareDatetime, AfterValidator(_in_our_time)]


class Nothing(Model):
    pass


class InNamespace(Model):
    """What the server reads of every input. An empty namespace stays empty."""

    namespace: Annotated[str, AfterValidator(lambda typed: typed.strip() and name(typed))] | None = None


class Named(Model):
    namespace: Name
    name: Name


class Period(Model):
    since: Instant = Field(alias="from")
    to: Instant

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not timedelta() < self.to - self.since <= LONGEST_PERIOD:
            raise ValueError(f"a period must end after it begins, and within {LONGEST_PERIOD.days} days")
        return self

    @property
    def seconds(self) -> tuple[int, int]:
        return int(self.since.timestamp()), int(self.to.timestamp())
