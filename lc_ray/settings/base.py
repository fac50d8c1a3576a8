"""How a setting is written: `setting` makes its field, and `Base` is the class of a command's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from lc_ray.settings.effects import Affects, Effect, InKey, as_effects


@dataclass(frozen=True)
class _Absent:
    """The value that a stored folder has for a setting which it doesn't mention."""

    value: Any


def setting(
    default: Any, metavar: str | None, text: str, affects: Affects = (), absent: Any = ..., **limits: Any
) -> Any:
    """Make the field of a setting.

    Args:
        default: The value in a new folder, where none is given. It may change from one version to the next.
        metavar: What stands for the value in --help. A switch or a choice among literals needs none.
        text: The help.
        affects: The stages whose results depend on the setting, or why there are none; see `settings/effects.py`.
            Every setting of a command that stores results must say.
        absent: What it means that a stored folder lacks the setting, if not `default`. This never changes, so
            whoever changes a default gives the former one here.
        limits: pydantic's limits on the value, such as `gt=0`.
    """
    field = Field(default, description=text, title=metavar, **limits)
    field.metadata.extend(as_effects(affects))
    field.metadata.append(_Absent(default if absent is ... else absent))
    return field


def if_absent(field: FieldInfo) -> Any:
    """Give the value that a setting has in a stored folder which doesn't mention it."""
    return next((item.value for item in field.metadata if isinstance(item, _Absent)), field.default)


def effects_of(field: FieldInfo) -> list[Effect]:
    """List what a setting's field declares that it affects."""
    return [item for item in field.metadata if isinstance(item, Effect)]


class Base(BaseModel):
    """The settings of one command. They can't be changed, and an unknown name is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    def key_inputs(self, stage: str) -> dict[str, Any]:
        """Collect the values that the fields declare to be in a stage's key, by their names in the key."""
        inputs = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            for effect in effects_of(field):
                if not isinstance(effect, InKey) or effect.stage != stage:
                    continue
                matters = effect.when is None or effect.when(self)
                if matters and (effect.always or value != if_absent(field)):
                    inputs[effect.name or name] = value
        return inputs

    @classmethod
    def completed(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Add to the settings that a folder stored those that it lacks, as their absence means them."""
        return {name: if_absent(field) for name, field in cls.model_fields.items()} | dict(saved)

    @classmethod
    def of_record(cls, saved: Mapping[str, Any]) -> Self:
        """Read the settings that a folder stored. They were checked when given, and are not checked again."""
        return cls.model_construct(**cls.completed(saved))

    def to_record(self) -> dict[str, Any]:
        """Give the settings as a manifest stores them: without the cluster's address, which may hold a secret."""
        return self.model_dump(exclude={"address"})
