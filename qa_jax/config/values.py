"""The types that a setting may have, and how a value is parsed and checked against one.

A validation library would have to be a base class of every user's config.
"""

import ast
import dataclasses
import math
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from qa_jax.errors import UserError


class Rule(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]


Count = Annotated[int, Rule("a whole number from 1", lambda n: 1 <= n < 2**31)]
Whole = Annotated[int, Rule("a whole number from 0", lambda n: 0 <= n < 2**31)]
Odd = Annotated[int, Rule("an odd number from 1", lambda n: n > 0 and n % 2 == 1)]
Positive = Annotated[float, Rule("a number above 0", lambda x: 0 < x < math.inf)]
NonNegative = Annotated[float, Rule("a number from 0", lambda x: 0 <= x < math.inf)]
Fraction = Annotated[float, Rule("a number from 0 to below 1", lambda x: 0 <= x < 1)]
Share = Annotated[float, Rule("a number from 0 to 1", lambda x: 0 <= x <= 1)]
Name = Annotated[str, Rule("a name or path", lambda text: bool(text.strip(", ")))]
Switch = Annotated[bool, Rule("true or false", lambda _: True)]


class Unparsed(str):
    """A value from the command line, whose type is known only once its setting is."""


class Unset:
    """A default that acts as its value, and that a new run may replace to suit its data."""


class UnsetCount(Unset, int):
    pass


class UnsetName(Unset, str):
    pass


Changes: TypeAlias = Mapping[str, Any]  # Values under their `section.key`.
Overrides: TypeAlias = Changes | Iterable[str]


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Parse `section.key=value` strings. Changes that are a mapping already stay as they are."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    changes = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"expected section.key=value; got {override!r}")
        changes[key] = Unparsed(text)
    return changes


class Setting(NamedTuple):
    """The type and the values that one field's annotation allows."""

    kind: type
    rule: Rule
    optional: bool

    @classmethod
    def of(cls, annotation: Any) -> "Setting":
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if origin in (typing.Union, types.UnionType):
            kinds = [kind for kind in arguments if kind is not types.NoneType]
            setting = cls.of(float if set(kinds) == {int, float} else kinds[0])
            return setting._replace(optional=types.NoneType in arguments)
        if origin is Literal:
            wording = "one of " + ", ".join(map(str, arguments))
            return cls(type(arguments[0]), Rule(wording, lambda value: value in arguments), False)
        if origin is Annotated:
            return cls(arguments[0], arguments[1], False)
        return cls(
            origin or annotation, Rule(f"of type {annotation.__name__}", lambda _: True), False
        )

    def convert(self, value: object) -> Any:
        if isinstance(value, Unparsed):
            value = self._parse(str(value))
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return tuple(value) if self.kind is tuple and isinstance(value, list) else value

    def _parse(self, text: str) -> Any:
        """Return the value that `text` spells, or the text itself for `check` to refuse."""
        if self.optional and text.lower() == "none":
            return None
        if self.kind is bool:
            return {"true": True, "false": False}.get(text.lower(), text)
        try:
            return ast.literal_eval(text) if self.kind in (tuple, list, dict) else self.kind(text)
        except (ValueError, SyntaxError):
            return text

    def check(self, key: str, value: object) -> None:
        if (value is None and self.optional) or isinstance(value, Unset):
            return
        kinds = (int, float) if self.kind is float else (self.kind,)
        if type(value) not in kinds or not self.rule.holds(value):
            alternative = ", or none" if self.optional else ""
            raise UserError(f"{key} must be {self.rule.wording}{alternative}; got {value!r}")


def settings_of(kind: Any) -> dict[str, Setting]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: Setting.of(hints[field.name]) for field in dataclasses.fields(kind)}
