"""The spans that people marked in Label Studio or doccano."""

import re

from qa_jax.data.sources.examples import Gold
from qa_jax.data.sources.nodes import Node
from qa_jax.data.sources.offsets import occurs_as_words, span_at

_HOW_TO_MARK = "if it has no answer, give any of its words the label NO_ANSWER"
DOCCANO_DOUBT = f"it has no span, as when nobody has labelled it; {_HOW_TO_MARK}"
_TYPED_DOUBT = f'words of its context are typed in a box not called "answer"; {_HOW_TO_MARK}'
_NO_ANSWER = re.compile(r"no[ _-]?answer|unanswerable", re.IGNORECASE)


def is_task(row: Node) -> bool:
    """Tell whether it is from Label Studio's full export. JSON-MIN and CSV have flat rows."""
    return isinstance(row.value.get("data"), dict)


def task_answers(task: Node, context: str) -> list[Gold] | None:
    """List a task's answers, or return None if it was skipped or has not been reached."""
    annotations = task.field("annotations").items() if task.has("annotations") else []
    if not (done := [one for one in annotations if not one.expect(dict).get("was_cancelled")]):
        return None
    results = [r for one in done for r in one.field("result").items() if r.has("value")]
    if spans := [r.field("value") for r in results if _is_span(r.field("value"))]:
        return [studio_span(span, context) for span in spans]
    boxes = [r.field("value") for r in results if r.value.get("from_name") in ("answer", "answers")]
    typed = (text for box in boxes if box.has("text") for text in box.field("text").items())
    return [Gold(text.expect(str)) for text in typed]


def flat_spans(row: Node) -> list[Node]:
    """List a flat row's spans, which stand under whatever name the project gave to its labels."""
    lists = (row.field(key) for key, value in row.value.items() if isinstance(value, list))
    items = (item for one in lists for item in one.items())
    return [item for item in items if _is_span(item)]


def studio_doubt(row: Node, context: str) -> str:
    """Say why a task with no span may have an answer after all, or else return empty text."""
    if is_task(row):
        results = (r for one in row.value["annotations"] for r in one.get("result") or ())
        values = (result.get("value") for result in results if isinstance(result, dict))
        boxes = [value.get("text") for value in values if isinstance(value, dict)]
    else:
        boxes = [value for key, value in row.value.items() if key not in ("question", "title")]
    typed = (text for box in boxes for text in (box if isinstance(box, list) else [box]))
    words = (text.strip() for text in typed if isinstance(text, str) and text != context)
    return _TYPED_DOUBT if any(text and occurs_as_words(text, context) for text in words) else ""


def means_no_answer(labels: object) -> bool:
    """Tell whether a span's label, or one in a list, says that the question has no answer."""
    names = labels if isinstance(labels, list) else [labels]
    return any(isinstance(name, str) and _NO_ANSWER.fullmatch(name) for name in names)


def studio_span(span: Node, context: str) -> Gold:
    """Read a Label Studio span. It has no text if a task's is fetched from a URL, or if so set."""
    if means_no_answer(span.value.get("labels")):
        return Gold("")
    if span.value.get("text"):
        return Gold(span.field("text").expect(str), span.field("start").offset())
    return _between(span, span.field("start"), span.field("end"), context, in_utf16=False)


def doccano_answers(row: Node, context: str) -> list[Gold] | None:
    """List a row's answers if it is doccano's. A span is [start, end, label] or a record."""
    key = next((key for key in ("label", "labels", "entities") if row.has(key)), None)
    if not key or not isinstance(row.value[key], list) or not (row.has("text") or row.has("data")):
        return None
    golds = []
    for span in row.field(key).items():
        if isinstance(span.value, list) and len(span.value) >= 2:
            (start, end, *_), label = span.items(), span.value[2:]
        elif isinstance(span.value, dict):
            start, end = span.field("start_offset"), span.field("end_offset")
            label = [span.value.get("label")]
        else:
            return None
        gold = _between(span, start, end, context, in_utf16=True)
        golds.append(Gold("") if means_no_answer(label) else gold)
    return golds


def _is_span(node: Node) -> bool:
    return isinstance(node.value, dict) and not node.value.keys().isdisjoint({"start", "end"})


def _between(span: Node, start: Node, end: Node, context: str, *, in_utf16: bool) -> Gold:
    first, last = start.offset(), end.offset()
    if gold := span_at(first, last, context, in_utf16=in_utf16):
        return gold
    raise span.refuse(f"{first} to {last} marks no text in a context of {len(context)} characters")
