"""The base of every group of settings, and the messages for settings that do not validate."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from marl.errors import InputError
from marl_envs.loading.names import nearest

SectionT = TypeVar("SectionT", bound="Section")
# What other toolkits call a key, for suggestions.
_OTHER_NAMES = {"learning_rate": "lr", "discount": "gamma", "total_timesteps": "steps", "t_max": "steps"}


class Section(BaseModel):
    """Settings that refuse unknown keys, NaN and a boolean given for a number."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[info.field_name or ""]
        kinds = set(_leaves(field.annotation))
        if isinstance(field.default, Section):  # a few keys of a section keep the algorithm's other defaults
            if value is None:
                return field.default.model_copy(deep=True)
            if isinstance(value, Mapping):
                return field.default.beneath(value)
        if value is None and field.annotation is not None and typing.get_origin(field.annotation) is dict:
            return {}
        if isinstance(value, bool) and bool not in kinds and Any not in kinds:
            raise ValueError(f"expected {'a number' if kinds & {int, float} else 'a name'}, not a boolean")
        if value is None and "none" in kinds:
            return "none"
        if isinstance(value, str) and value.strip().lower() in kinds:
            return value.strip().lower()
        return value

    def beneath(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a section that has this one for its default."""
        return self.model_dump(exclude_unset=True) | dict(given)

    def default(self, **values: Any) -> Self:
        """Fill each of these keys where it is still unset (None)."""
        for key, value in values.items():
            if getattr(self, key) is None:
                self.__dict__[key] = value  # not setattr, which would count it as given
        return self


def validate(kind: type[SectionT], values: dict[str, Any], places: Mapping[str, str], owner: str) -> SectionT:
    """Build settings, or raise an InputError with a line for each bad key."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        problems: dict[str, str] = {}
        for detail in error.errors():
            key = _key_of(detail["loc"], values)
            problems.setdefault(key, _explain(kind, key, detail, owner))
        lines = [f"{places[key]}: {text}" if key in places else text for key, text in problems.items()]
        raise InputError("\n".join(lines[:5])) from None


def keys_of(kind: type[BaseModel]) -> list[str]:
    """Every dotted key of a kind of settings."""
    keys = []
    for name, field in kind.model_fields.items():
        keys.append(name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys += [f"{name}.{inner}" for inner in keys_of(field.annotation)]
    return keys


def _leaves(annotation: Any) -> Iterator[Any]:
    """The plain types and literal values that an annotation admits."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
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
    """The user's part of an error's location: pydantic adds the members of unions to it."""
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
