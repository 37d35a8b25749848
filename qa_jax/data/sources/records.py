"""Records to examples: SQuAD's, Hugging Face's, MRQA's, Label Studio's, and a table's rows."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from qa_jax.data.sources.cells import answer_as_written
from qa_jax.data.sources.examples import (
    MAX_CONTEXT_CHARACTERS,
    MAX_QUESTION_CHARACTERS,
    NO_OFFSET,
    Example,
    Gold,
)
from qa_jax.data.sources.nodes import Node
from qa_jax.errors import UserError

_CONTEXT_KEYS = ("context", "passage", "paragraph", "text")
_CONTEXT_HINT = "only eval --documents takes questions without one"
_ANSWER_HINT = 'in a table, call that column "answer"'


@dataclass
class Contents:
    """All that one pass over a file found."""

    examples: list[Example] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # Of each example.
    problems: list[UserError] = field(default_factory=list)  # One for each record not read.
    unlabelled: list[str] = field(default_factory=list)  # The places of tasks that nobody has done.

    @contextlib.contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except UserError as problem:
            self.problems.append(problem)


def read_records(
    roots: Iterable[Node | UserError], *, labelled: bool, needs_context: bool = True
) -> Contents:
    """Without `labelled`, answers are ignored. A question without an id gets its number, from 0."""
    contents, ids = Contents(), set()
    for row, context, labels in _questions(roots, contents, needs_context):
        with contents.noting_problems():
            question, text = _question_of(row), context.text(MAX_CONTEXT_CHARACTERS)
            answers = _answers(labels, text) if labelled else ()
            if answers is None:
                contents.unlabelled.append(labels.place)
                continue
            if (id_ := _id_of(labels)) and id_ in ids:
                raise labels.refuse(f"the id {id_[:80]!r} is repeated")
            ids.add(id_)
            contents.examples.append(Example(id_, question, text, answers))
            contents.places.append(labels.place)
    for number, example in enumerate(contents.examples):
        if not example.id:
            id_ = str(number)
            while id_ in ids:
                id_ = f"row-{id_}"
            contents.examples[number] = example._replace(id=id_)
    return contents


def _questions(
    roots: Iterable[Node | UserError], contents: Contents, needs_context: bool
) -> Iterator[tuple[Node, Node, Node]]:
    """The record with each question, its context, and the record with its id and answers."""
    for root in roots:
        if isinstance(root, UserError):
            contents.problems.append(root)
            continue
        waiting = [root]
        while waiting:
            with contents.noting_problems():
                node = waiting.pop()
                if isinstance(node.expect(dict, list), list):
                    waiting += reversed(node.items())
                elif node.value.keys() == {"header"}:  # An MRQA file's first line.
                    pass
                elif isinstance(node.value.get("data"), dict):  # A task of Label Studio's.
                    yield node.field("data"), node.field("data").field(*_CONTEXT_KEYS), node
                elif node.has("paragraphs") or node.has("data"):
                    waiting += reversed(node.field("paragraphs", "data").items())
                else:
                    is_given = needs_context or any(map(node.has, _CONTEXT_KEYS))
                    context = node._replace(value="")
                    if is_given:
                        context = node.field(*_CONTEXT_KEYS, hint=_CONTEXT_HINT)
                    for row in node.field("qas").items() if node.has("qas") else [node]:
                        yield row, context, row


def _question_of(row: Node) -> str:
    return row.field("question").text(MAX_QUESTION_CHARACTERS)


def _id_of(row: Node) -> str:
    if not (key := next((key for key in ("id", "qid") if row.has(key)), None)):
        return ""
    value = row.field(key).expect(str, int, float)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _answers(row: Node, context: str) -> tuple[Gold, ...] | None:
    """None for a task of Label Studio's that was skipped, or has not been reached."""
    if isinstance(row.value.get("data"), dict):
        return _annotated(row, context)
    impossible = row.field("is_impossible").flag() if row.has("is_impossible") else None
    if row.has("detected_answers"):
        golds = _detected(row)
    elif (impossible or row.has("annotation_id")) and not (row.has("answers") or row.has("answer")):
        golds = []
    else:
        golds = _golds(row.field("answers", "answer", hint=_ANSWER_HINT), row, context)
    # Some exporters write an unanswerable question as one empty answer.
    golds = [gold for gold in golds if gold.text.strip()]
    if impossible == bool(golds):
        state = "true, yet it has an answer" if impossible else "false, yet it has no answer"
        raise row.refuse(f'"is_impossible" is {state}')
    return tuple(golds)


def _golds(answers: Node, holder: Node, context: str) -> list[Gold]:
    """One answer or a list, each a record or a bare text whose offset `holder` may have."""
    if isinstance(answers.value, dict):
        return _golds(answers.field("text"), answers, context)
    texts = answers.items() if isinstance(answers.value, list) else [answers]
    if any(isinstance(text.value, dict) for text in texts):
        return [gold for text in texts for gold in _golds(text.field("text"), text, context)]
    starts = [NO_OFFSET] * len(texts)
    if holder.has("answer_start") or holder.has("start"):
        given = holder.field("answer_start", "start")
        nodes = given.items() if isinstance(given.value, list) else [given]
        if len(nodes) != len(texts):
            raise holder.refuse('"text" and "answer_start" differ in length')
        starts = [NO_OFFSET if node.value in (None, "") else node.offset() for node in nodes]
    written = (
        answer_as_written(text.value, context, s) for text, s in zip(texts, starts, strict=True)
    )
    return [Gold(*pair) for pair in zip(written, starts, strict=True)]


def _detected(row: Node) -> list[Gold]:
    """MRQA's answers that have a place in the context, and then its other accepted ones."""
    golds = []
    for answer in row.field("detected_answers").items():
        firsts = [
            at.offset() for span in answer.field("char_spans").items() for at in span.items()[:1]
        ]
        golds.append(Gold(answer.field("text").expect(str), *firsts[:1]))
    accepted = (
        [one.expect(str) for one in row.field("answers").items()] if row.has("answers") else []
    )
    return golds + [Gold(text) for text in accepted if text not in {gold.text for gold in golds}]


def _annotated(task: Node, context: str) -> tuple[Gold, ...] | None:
    annotations = task.field("annotations").items() if task.has("annotations") else []
    if not (done := [one for one in annotations if not one.expect(dict).get("was_cancelled")]):
        return None
    results = (result for one in done for result in one.field("result").items())
    spans = [r.field("value") for r in results if r.has("value") and r.field("value").has("start")]
    return tuple(dict.fromkeys(gold for span in spans for gold in _golds(span, task, context)))
