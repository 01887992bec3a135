"""Lets a venue subclass a stored type, with no edit to that type. The journal reads back the subclass."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

SUBCLASSES: dict[str, type["Extensible"]] = {}


class Extensible:
    """A stored type that may have subclasses. Each is a dataclass, and knows its own records."""

    def __init_subclass__(cls) -> None:
        SUBCLASSES[_name(cls)] = cls

    @classmethod
    def reads(cls, record: Mapping[str, Any]) -> bool:
        """Whether this JSON was made from this subclass."""
        return False


class AnySubclass:
    """An annotation: the field is stored as whichever subclass its value has."""

    def __get_pydantic_core_schema__(self, base: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        classes = {name: each for name, each in SUBCLASSES.items() if issubclass(each, base)}

        def choose(value: Any) -> str:
            if not isinstance(value, dict):
                return _name(type(value))
            return next((name for name, each in classes.items() if each.reads(value)), _name(base))

        schemas = {
            name: handler.generate_schema(each) for name, each in classes.items() if is_dataclass(each)
        }
        return core_schema.tagged_union_schema(schemas, choose)


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
