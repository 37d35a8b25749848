"""A value from a user's file that knows its place there, so that a refusal can name it."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from qa_jax.errors import UserError

_KINDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a decimal number",
    bool: "true or false",
    type(None): "null",
}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class BrokenCell:
    """A cell that has no value, yet is not empty. It is refused only if its value is needed."""

    problem: str

    @classmethod
    def of_error(cls, shown: str) -> "BrokenCell":
        return cls(f"holds the error {shown.strip()[:20]}".strip())


class Node(NamedTuple):
    value: Any
    source: str
    path: str = ""
    title: str = ""  # Of the article that it is in.

    @property
    def place(self) -> str:
        return f"{self.source}, at {self.path.lstrip('.')}" if self.path else self.source

    def refuse(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}")

    def expect(self, *kinds: type) -> Any:
        kind = next((k for k in (bool, *_KINDS) if isinstance(self.value, k)), type(self.value))
        if kind not in kinds:
            wanted = " or ".join(_KINDS[kind] for kind in kinds)
            raise self.refuse(f"expected {wanted}, found {_KINDS.get(kind, kind.__name__)}")
        return self.value

    def has(self, key: str) -> bool:
        return self.expect(dict).get(key) is not None

    def field(self, key: str, *synonyms: str, hint: str = "") -> "Node":
        if (name := next((k for k in (key, *synonyms) if k in self.expect(dict)), None)) is None:
            raise self.refuse(f'"{key}" is missing' + (f" ({hint})" if hint else ""))
        if isinstance(self.value[name], BrokenCell):
            raise self.refuse(self.value[name].problem)
        return Node(self.value[name], self.source, f"{self.path}.{name}")

    def items(self) -> list["Node"]:
        values = enumerate(self.expect(list))
        return [Node(value, self.source, f"{self.path}[{index}]") for index, value in values]

    def offset(self) -> int:
        """Read an offset, which pandas or a spreadsheet may have written as 12.0 or "12"."""
        written = str(self.expect(int, float, str)).strip()
        if found := re.fullmatch(r"([-+]?[0-9]{1,15})([.,]0{1,2})?", written):
            return int(found[1])
        raise self.refuse(f"expected a whole number, found {written[:20]!r}")

    def flag(self) -> bool:
        if (written := str(self.value).strip().lower().removesuffix(".0")) not in _FLAGS:
            raise self.refuse(f"expected true or false, found {str(self.value)[:20]!r}")
        return _FLAGS[written]

    def text(self, limit: int) -> str:
        if len(self.expect(str)) > limit:
            raise self.refuse(f"over the limit of {limit:,} characters")
        return self.value
