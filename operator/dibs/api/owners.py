"""The ways to say which pods may use a reservation."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from dibs.api.fields import Json, Model, checks, rule

MAX_OWNERS = 256
MAX_EXPRESSIONS = 64


def _needs_one_of(*fields: str) -> Json:
    """Unlike minProperties, this does not count a null."""
    stated = " || ".join(f"has(self.{field})" for field in fields)
    return checks(rule(stated, f"needs at least 1 of {', '.join(field.strip('_') for field in fields)}"))


class LabelRequirement(Model):
    """A condition on one label."""

    model_config = ConfigDict(
        json_schema_extra=checks(
            rule(
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need at least one value; Exists and DoesNotExist take none",
                "values",
            )
        )
    )

    key: str = Field(min_length=1)
    """The label's name."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is compared with the values."""
    values: list[Annotated[str, Field(json_schema_extra={"nullable": True})]] | None = None
    """At least one for In and NotIn; none for Exists and DoesNotExist."""


class LabelSelector(Model):
    """A Kubernetes label selector."""

    match_labels: dict[str, str] | None = None
    """Labels that the pod must have, with these values."""
    match_expressions: list[LabelRequirement] | None = Field(None, max_length=MAX_EXPRESSIONS)
    """Conditions that must all hold. At most 64."""


class ObjectReference(Model):
    """A pod. A field that is absent or empty matches anything."""

    namespace: str | None = None
    """The pod's namespace."""
    name: str | None = None
    """The pod's name."""
    uid: str | None = None
    """The pod's uid."""
    api_version: str | None = None
    """The pod's API version, v1."""
    kind: str | None = None
    """Not compared: the object is always a pod."""
    resource_version: str | None = None
    """Not compared."""
    field_path: str | None = None
    """Not compared."""


class ControllerReference(Model):
    """A pod's controller. A field that is absent or empty matches anything."""

    model_config = ConfigDict(
        json_schema_extra=_needs_one_of(
            "kind", "name", "__namespace__", "uid", "apiVersion", "controller", "blockOwnerDeletion"
        )
    )

    kind: str | None = None
    """The controller's kind, such as Job or StatefulSet."""
    name: str | None = None
    """The controller's name."""
    namespace: str | None = None
    """The namespace of the controller and its pods."""
    uid: str | None = None
    """The controller's uid. It is not compared for a Deployment or a CronJob, which dibs recognises by the
    name of the pod's ReplicaSet or Job."""
    api_version: str | None = None
    """The controller's API version, such as batch/v1."""
    controller: bool | None = None
    """If given, the pod's owner reference must have the same value."""
    block_owner_deletion: bool | None = None
    """Not compared."""


class Owner(Model):
    """Pods that match every part given here. At least one part is needed."""

    model_config = ConfigDict(json_schema_extra=_needs_one_of("object", "controller", "labelSelector"))

    object: ObjectReference | None = None
    """Matches pods by namespace, name or uid. A field that is absent or empty matches anything."""
    controller: ControllerReference | None = None
    """Matches the pods of a controller; kind and name suffice. An absent or empty field matches anything."""
    label_selector: LabelSelector | None = None
    """Matches pods by label, in all namespaces unless object.namespace is given too. {} matches every pod."""
