"""SQuAD JSON and Hugging Face's flat rows to examples, and prediction files to answers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from qa_jax.data.examples import Example, Gold
from qa_jax.data.reading import read_json_values
from qa_jax.errors import UserError

MAX_CONTEXT_CHARACTERS = 10_000_000
MAX_QUESTION_CHARACTERS = 100_000

_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a decimal number",
    bool: "true or false",
    type(None): "null",
}


class Node(NamedTuple):
    """A JSON value that knows its place in the file, so that a refusal can name it."""

    value: Any
    source: str
    place: str = ""

    def refuse(self, problem: str) -> UserError:
        where = f"{self.source}, at {self.place.lstrip('.')}" if self.place else self.source
        return UserError(f"{where}: {problem}")

    def expect(self, *kinds: type) -> Any:
        if type(self.value) not in kinds:
            wanted = " or ".join(_JSON_NAMES[kind] for kind in kinds)
            raise self.refuse(f"expected {wanted}, found {_JSON_NAMES[type(self.value)]}")
        return self.value

    def has(self, key: str) -> bool:
        return self.expect(dict).get(key) is not None

    def field(self, key: str) -> "Node":
        if key not in self.expect(dict):
            raise self.refuse(f'"{key}" is missing')
        return Node(self.value[key], self.source, f"{self.place}.{key}")

    def items(self) -> list["Node"]:
        values = enumerate(self.expect(list))
        return [Node(value, self.source, f"{self.place}[{index}]") for index, value in values]

    def offset(self) -> int:
        """Tables that pass through pandas or a spreadsheet write 12 as 12.0 or "12"."""
        if found := re.fullmatch(r"(-?[0-9]{1,15})(\.0)?", str(self.expect(int, float, str))):
            return int(found[1])
        raise self.refuse(f"expected a whole number, found {str(self.value)[:20]!r}")

    def text(self, limit: int) -> str:
        if len(self.expect(str)) > limit:
            raise self.refuse(f"over the limit of {limit:,} characters")
        return self.value


def read_examples(path: str | Path, *, labelled: bool = True) -> list[Example]:
    """The questions of a data file. Without `labelled`, answers are ignored and ids optional."""
    values = read_json_values(path)
    examples: dict[str, Example] = {}
    for line, value in values:
        root = Node(value, f"{path}, line {line}" if len(values) > 1 else str(path))
        for row, context in _questions(root):
            has_id = labelled or row.has("id")
            example = Example(
                id=str(row.field("id").expect(str, int) if has_id else len(examples)),
                question=row.field("question").text(MAX_QUESTION_CHARACTERS),
                context=context.text(MAX_CONTEXT_CHARACTERS),
                answers=_answers(row) if labelled else (),
            )
            if example.id in examples:
                raise row.refuse(f"the id {example.id[:80]!r} is repeated")
            examples[example.id] = example
    if not examples:
        raise UserError(f"{path} holds no questions")
    return list(examples.values())


def read_predictions(path: str | Path) -> dict[str, str]:
    """The official form: one object from question id to answer text."""
    (_, value), *more = read_json_values(path)
    root = Node(value, str(path))
    if more:
        raise root.refuse(
            f"expected one object from ids to answers, but line {more[0][0]} has more"
        )
    return {key: root.field(key).expect(str) for key in root.expect(dict)}


def _questions(root: Node) -> Iterator[tuple[Node, Node]]:
    """Each question's record with its context, whichever way the file nests them."""
    if isinstance(root.expect(dict, list), list):
        records = root.items()
    else:
        records = root.field("data").items() if root.has("data") else [root]
    for record in records:
        paragraphs = record.field("paragraphs").items() if record.has("paragraphs") else [record]
        for paragraph in paragraphs:
            context = paragraph.field("context")
            for row in paragraph.field("qas").items() if paragraph.has("qas") else [paragraph]:
                yield row, context


def _answers(row: Node) -> tuple[Gold, ...]:
    impossible = row.has("is_impossible") and row.field("is_impossible").expect(bool)
    if impossible and not row.has("answers"):
        return ()
    answers = row.field("answers")
    if isinstance(answers.expect(list, dict), list):
        pairs = [(item.field("text"), item.field("answer_start")) for item in answers.items()]
    else:
        texts, starts = answers.field("text").items(), answers.field("answer_start").items()
        if len(texts) != len(starts):
            raise answers.refuse('"text" and "answer_start" differ in length')
        pairs = list(zip(texts, starts, strict=True))
    golds = [Gold(text.expect(str), start.offset()) for text, start in pairs]
    # Some exporters write an unanswerable question as one empty answer.
    golds = [gold for gold in golds if gold.text.strip()]
    if row.has("is_impossible") and impossible == bool(golds):
        state = "true, yet it has an answer" if impossible else "false, yet it has no answer"
        raise row.refuse(f'"is_impossible" is {state}')
    return tuple(golds)
