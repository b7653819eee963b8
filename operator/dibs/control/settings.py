"""The operator's settings. Each is a DIBS_* variable that the chart sets, with the chart's default."""

import dataclasses
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from dibs.api import durations, names
from dibs.api.colocation import Colocation
from dibs.model import Config
from dibs.model.chains.controllers import Controller


class BadSetting(Exception):
    pass


def _address(text: str) -> str:
    _, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"{text!r} is not host:port, such as 127.0.0.1:8080")
    return text


def split_address(text: str) -> tuple[str | None, int]:
    """No host means every interface."""
    host, _, port = text.rpartition(":")
    return host.strip("[]") or None, int(port)


Address = Annotated[str, BeforeValidator(_address)]
Seconds = Annotated[float, BeforeValidator(durations.parse)]
ExtraController = Annotated[dict[str, str], AfterValidator(lambda raw: Controller.parse(raw).as_json())]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DIBS_", validate_default=False)

    namespace: str = names.RELEASE_NAMESPACE
    holds_namespace: str = names.HOLDS_NAMESPACE
    pause_image: str = "registry.k8s.io/pause:3.10"
    hold_pull_secrets: list[str] = []
    hold_labels: dict[str, str] = {}
    hold_copy_labels: list[str] = []
    hold_host_ports: bool = False
    holds_movable: bool = False
    scheduler_names: Annotated[list[str], Field(min_length=1)] = list(names.SCHEDULERS)
    kube_scheduler_names: list[str] = list(names.KUBE_SCHEDULERS)
    retention: Seconds = 24 * 3600
    api_qps: Annotated[int, Field(ge=1)] = 1000
    log_level: LogLevel = "info"
    http_address: Address = "127.0.0.1:8080"
    protect_owners: bool = False
    preemption_enabled: bool = False
    queue_required: bool = False
    node_group_label: str = names.NODE_GROUP_LABEL
    gpu_model_label: str = names.GPU_MODEL_LABEL
    extra_controllers: list[ExtraController] = []
    colocation: Colocation = Colocation()
    webhook_enabled: bool = True
    webhook_address: Address = "127.0.0.1:9443"
    webhook_url: Annotated[str, Field(pattern=r"^(https://[^/?#]+[^?#]*)?$")] = ""

    @property
    def config(self) -> Config:
        return Config(**{each.name: getattr(self, each.name) for each in dataclasses.fields(Config)})


def load() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        setting, *path = map(str, first["loc"])
        raise BadSetting(f"{'.'.join([f'DIBS_{setting.upper()}', *path])}: {message}") from None
    except SettingsError as error:
        field = str(error).split('"')[1]
        raise BadSetting(f"DIBS_{field.upper()} must be JSON: {error.__cause__}") from None
