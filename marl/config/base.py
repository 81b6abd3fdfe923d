"""The base of every group of settings, and the messages for settings that do not validate."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, Self, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUseDefault

from marl.config.limits import check_size
from marl.errors import InputError
from marl_envs.loading.names import nearest

SectionT = TypeVar("SectionT", bound="Section")
_MOST_PROBLEMS = 20  # in one message
# What other toolkits call a key, for suggestions.
_OTHER_NAMES = {"learning_rate": "lr", "discount": "gamma", "total_timesteps": "steps"}


def follows(rule: Callable[[dict[str, Any]], Any]) -> Any:
    """Declare a key whose default is computed by `rule` from the keys above it, given by name."""
    return Field(default_factory=rule)


def fixed(value: Any) -> Any:
    """Declare a constant that shared code may read. Users cannot set it, and it is not stored."""
    return Field(value, exclude=True)


class Section(BaseModel):
    """Frozen settings that refuse unknown keys, NaN and a boolean given for a number."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **arguments: Any) -> None:
        """Take each key from the nearest class that declares it. Pydantic would take the first base's."""
        for name in cls.model_fields:
            owner: Any = next(base for base in cls.__mro__ if name in vars(base).get("__annotations__", ()))
            cls.model_fields[name] = owner.model_fields[name]

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[info.field_name or ""]
        kinds = set(_leaves(field.annotation))
        if value is None and field.default_factory:
            raise PydanticUseDefault
        if isinstance(field.default, Section):  # a few keys of a section keep the algorithm's other defaults
            if value is None:
                return field.default
            if isinstance(value, Mapping):
                return field.default.overlaid(value)
        if value is None and field.annotation is not None and typing.get_origin(field.annotation) is dict:
            return {}
        if isinstance(value, bool) and bool not in kinds and Any not in kinds:
            raise ValueError(f"expected {'a number' if kinds & {int, float} else 'a name'}, not a boolean")
        if value is None and "none" in kinds:
            return "none"
        if isinstance(value, str) and value.strip().lower() in kinds:
            return value.strip().lower()
        return value

    @field_validator("*")
    @classmethod
    def _within_limits(cls, value: Any, info: ValidationInfo) -> Any:
        check_size(info.field_name or "", value)
        return value

    def overlaid(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Merge the `given` values over this section's, which serve as their defaults."""
        return self.model_dump(exclude_unset=True) | dict(given)

    def replaced(self, **values: Any) -> Self:
        """Return a copy with these values, which then count as given by the user."""
        return self.model_copy(update=values)

    def with_defaults(self, **defaults: Any) -> Self:
        """Give a copy with these values, by dotted key, for the keys that were left open.

        A key is open if it is None, or has its class's default. A default does not count as given.
        """
        config = self
        for path, value in defaults.items():
            key, _, inner = path.partition(".")
            if inner:
                value = getattr(config, key).with_defaults(**{inner: value})
            elif not config._is_open(key):
                continue
            config = config.replaced(**{key: value})
            config.model_fields_set.intersection_update(self.model_fields_set)
        return config

    def _is_open(self, key: str) -> bool:
        field = type(self).model_fields[key]
        if field.exclude:
            return False
        return getattr(self, key) is None or (field.default is not None and key not in self.model_fields_set)


def validate(kind: type[SectionT], values: dict[str, Any], places: Mapping[str, str], owner: str) -> SectionT:
    """Build settings, or raise an InputError with a line for each bad key."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        problems: dict[str, Any] = {}
        for detail in error.errors():
            if detail["type"] != "default_factory_not_called":  # which only follows another error
                problems.setdefault(_key_of(detail["loc"], values), detail)
        lines = [
            (f"{places[key]}: " if key in places else "") + _explain(kind, key, problems[key], owner)
            for key in list(problems)[:_MOST_PROBLEMS]
        ]
        if len(problems) > _MOST_PROBLEMS:
            lines.append(f"{len(problems) - _MOST_PROBLEMS:,} more are not shown.")
        raise InputError("\n".join(lines)) from None


@cache
def fields_of(kind: type[BaseModel]) -> dict[str, FieldInfo]:
    """Return the fields of a settings class that users can set, leaving out `fixed` values."""
    return {name: field for name, field in kind.model_fields.items() if not field.exclude}


def keys_of(kind: type[BaseModel]) -> list[str]:
    """List every dotted key of a settings class."""
    keys = []
    for name, field in fields_of(kind).items():
        keys.append(name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys += [f"{name}.{inner}" for inner in keys_of(field.annotation)]
    return keys


def _leaves(annotation: Any) -> Iterator[Any]:
    """Yield the plain types and literal values that an annotation admits."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is Literal:
        yield from arguments
    elif origin is typing.Annotated:
        yield from _leaves(arguments[0])
    elif origin in (None, list, tuple, dict):
        yield origin or annotation
    else:
        for argument in arguments:
            yield from _leaves(argument)


def _key_of(location: tuple[int | str, ...], values: Any) -> str:
    """Turn an error's location into a dotted key, without the union members that pydantic adds."""
    names = []
    for name in location:
        if not isinstance(values, dict) or name not in values:
            break
        names.append(str(name))
        values = values[name]
    return ".".join(names or map(str, location))


def _explain(kind: type[BaseModel], key: str, detail: Any, owner: str) -> str:
    if detail["type"] == "extra_forbidden":
        hint = nearest(_OTHER_NAMES.get(key, key), keys_of(kind)) or " docs/configuration.md lists the keys."
        return f"'{key}' is not a setting of {owner}.{hint}"
    if detail["type"] == "missing":
        return f"'{key}' is missing. Add it to the config."
    if detail["type"] == "value_error":
        message = str(detail["ctx"]["error"])
        return f"{key}: {message}" if key else message
    given = repr(detail["input"])[:60]
    if detail["type"] == "model_type":
        inner = [name for name in keys_of(kind) if name.startswith(f"{key}.")]
        return f"{key}: got {given}, but this is a group of settings. Set one of {', '.join(inner)}."
    hint = ""
    if detail["type"] == "literal_error":
        hint = nearest(str(detail["input"]), detail["ctx"]["expected"].split("'")[1::2])
    return f"{key}: {detail['msg'].replace('Input should', 'must')}; got {given}.{hint}"
