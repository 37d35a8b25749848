"""The parser of records: SQuAD's, Hugging Face's, MRQA's, labelling tools', and a table's rows."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from qa_jax.data.sources import annotations
from qa_jax.data.sources.cells import answer_as_written, as_text
from qa_jax.data.sources.examples import (
    MAX_CONTEXT_CHARACTERS,
    MAX_QUESTION_CHARACTERS,
    NO_OFFSET,
    Example,
    Gold,
)
from qa_jax.data.sources.nodes import BrokenCell, Node
from qa_jax.errors import UserError

_CONTEXT_KEYS = ("context", "passage", "paragraph", "text", "data")  # The last is doccano's.
_CONTEXT_HINT = "only distill and eval --documents take questions without one"
_ANSWER_HINT = 'in a table, call that column "answer"'
_LABEL_KEYS = {"answer", "answers", "detected_answers", "is_impossible", "label", "labels"}
_LABEL_KEYS |= {"annotation_id", "annotations", "completions", "entities"}

_NO_ANNOTATION = "the task has no annotation"
_UNMARKED = 'its answer and "is_impossible" are both empty; if it has no answer, set that to true'

# Whether each question must have a label, or all labels are ignored; or either will do. "presumed"
# takes a doubtful row as unanswerable, for a run that began so, before format 4.
Labelled: TypeAlias = bool | Literal["if given", "presumed"]


@dataclass
class Contents:
    """The examples and problems that one pass over a file found."""

    examples: list[Example] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # Of each example.
    titles: dict[str, str] = field(default_factory=dict)  # Of each context that has one.
    problems: list[UserError] = field(default_factory=list)  # One for each record not read.
    # The place of each question that is left out, as perhaps nobody labelled it, and why.
    unlabelled: list[tuple[str, str]] = field(default_factory=list)

    @contextlib.contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except UserError as problem:
            self.problems.append(problem)


def read_records(
    roots: Iterable[Node | UserError], *, labelled: Labelled, needs_context: bool = True
) -> Contents:
    """Turn records into examples. A question without an id gets its number, from 0."""
    contents, numbers = Contents(), dict[str, int]()  # Where each id is among the examples.
    for row, context, labels in _questions(roots, contents, needs_context):
        with contents.noting_problems():
            question = row.field("question").text(MAX_QUESTION_CHARACTERS)
            text = context.text(MAX_CONTEXT_CHARACTERS)
            answers, doubt = _label(labels, text, labelled)
            if doubt and labelled != "if given":
                contents.unlabelled.append((labels.place, doubt))
                continue
            example = Example(_id_of(labels), question, text, answers, not doubt)
            if example.id and example.id in numbers:
                number = numbers[example.id]
                contents.examples[number] = _merged(contents.examples[number], example, labels)
                continue
            numbers[example.id] = len(contents.examples)
            contents.examples.append(example)
            contents.places.append(labels.place)
            if context.title:
                contents.titles[text] = context.title
    for number, example in enumerate(contents.examples):
        if not example.id:
            id_ = str(number)
            while id_ in numbers:
                id_ = f"row-{id_}"
            contents.examples[number] = example._replace(id=id_)
    return contents


def _questions(
    roots: Iterable[Node | UserError], contents: Contents, needs_context: bool
) -> Iterator[tuple[Node, Node, Node]]:
    """Yield the record with each question, its context, and the record with its id and answers."""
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
                elif annotations.is_task(node):
                    yield node.field("data"), node.field("data").field(*_CONTEXT_KEYS), node
                elif node.has("paragraphs") or (node.has("data") and not node.has("question")):
                    parts, title = node.field("paragraphs", "data").items(), _title_of(node)
                    waiting += [part._replace(title=title) for part in reversed(parts)]
                else:
                    is_given = needs_context or any(map(node.has, _CONTEXT_KEYS))
                    context = node._replace(value="")
                    if is_given:
                        context = node.field(*_CONTEXT_KEYS, hint=_CONTEXT_HINT)
                    for row in node.field("qas").items() if node.has("qas") else [node]:
                        yield row, context._replace(title=_title_of(node)), row


def _title_of(node: Node) -> str:
    return as_text(node.value.get("title") or node.title)


def _id_of(row: Node) -> str:
    if not (key := next((key for key in ("id", "qid") if row.has(key)), None)):
        return ""
    return as_text(row.field(key).expect(str, int, float))


def _merged(earlier: Example, example: Example, row: Node) -> Example:
    """Merge a repeat of a task, which Label Studio's flat exports have for each annotation."""
    if not row.has("annotation_id") or earlier[:3] != example[:3]:
        raise row.refuse(f"the id {example.id[:80]!r} is repeated")
    answers = tuple(dict.fromkeys(earlier.answers + example.answers))
    return Example(*earlier[:3], answers, earlier.is_labelled or example.is_labelled)


def _label(row: Node, context: str, labelled: Labelled) -> tuple[tuple[Gold, ...], str]:
    """Return a row's answers, and any reason to doubt that it was labelled at all."""
    if not labelled:
        return (), ""
    if labelled == "if given" and _LABEL_KEYS.isdisjoint(row.value):
        return (), "it has no answer field"
    if labelled != "presumed":
        return _answers(row, context)
    if isinstance(row.value.get("answers"), BrokenCell):  # In .xls, that passed for an empty one.
        return (), ""
    answers, doubt = _answers(row, context)
    return answers, doubt if doubt == _NO_ANNOTATION else ""


def _answers(row: Node, context: str) -> tuple[tuple[Gold, ...], str]:
    if annotations.is_task(row):
        if (marked := annotations.task_answers(row, context)) is None:
            return (), _NO_ANNOTATION
        answers = tuple(dict.fromkeys(gold for gold in marked if gold.text.strip()))
        return answers, "" if marked else annotations.studio_doubt(row, context)
    impossible = row.field("is_impossible").flag() if row.has("is_impossible") else None
    given, doubt = row.value.get("answers", row.value.get("answer")), ""
    is_named = "answers" in row.value or "answer" in row.value
    if row.has("detected_answers"):
        golds = _detected(row)
    elif impossible and (given is None or isinstance(given, BrokenCell)):
        golds = []
    elif "annotation_id" in row.value and given in (None, "", []):
        if row.value["annotation_id"] in (None, ""):
            return (), _NO_ANNOTATION
        golds = [annotations.studio_span(span, context) for span in annotations.flat_spans(row)]
        doubt = "" if golds else annotations.studio_doubt(row, context)
    elif not is_named and (marked := annotations.doccano_answers(row, context)) is not None:
        golds, doubt = marked, "" if marked else annotations.DOCCANO_DOUBT
    else:
        golds = _golds(row.field("answers", "answer", hint=_ANSWER_HINT), row, context)
        # Where a column says which rows have no answer, an empty cell does not.
        doubt = _UNMARKED if "is_impossible" in row.value and given in (None, "") else ""
    # pandas reads an answer such as "None" or "NA" as a missing value, and leaves its offset.
    lost = [gold.start for gold in golds if not gold.text.strip() and 0 < gold.start < len(context)]
    if lost and not impossible:
        raise row.refuse(f"the answer is empty, yet it has an offset, {lost[0]}")
    # Some exporters write an unanswerable question as one empty answer.
    golds = [gold for gold in golds if gold.text.strip()]
    if impossible == bool(golds):
        state = "true, yet it has an answer" if impossible else "false, yet it has no answer"
        raise row.refuse(f'"is_impossible" is {state}')
    return tuple(golds), "" if impossible else doubt


def _golds(answers: Node, holder: Node, context: str) -> list[Gold]:
    """Read one answer or a list, each a record or a bare text whose offset `holder` may have."""
    if isinstance(answers.value, dict):
        return _of_record(answers, context)
    texts = answers.items() if isinstance(answers.value, list) else [answers]
    if any(isinstance(text.value, dict) for text in texts):
        return [gold for text in texts for gold in _of_record(text, context)]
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


def _of_record(answer: Node, context: str) -> list[Gold]:
    is_span = answer.has("labels") and answer.has("end")
    if is_span and (
        annotations.means_no_answer(answer.value["labels"]) or not answer.value.get("text")
    ):
        return [annotations.studio_span(answer, context)]
    return _golds(answer.field("text"), answer, context)


def _detected(row: Node) -> list[Gold]:
    """List MRQA's answers that have a place in the context, and then its other accepted ones."""
    golds = []
    for answer in row.field("detected_answers").items():
        firsts = [
            at.offset() for span in answer.field("char_spans").items() for at in span.items()[:1]
        ]
        golds += [Gold(answer.field("text").expect(str), at) for at in firsts or [NO_OFFSET]]
    accepted = (
        [one.expect(str) for one in row.field("answers").items()] if row.has("answers") else []
    )
    return golds + [Gold(text) for text in accepted if text not in {gold.text for gold in golds}]
