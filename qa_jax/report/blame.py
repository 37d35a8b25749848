"""The tracing of each of a collection's errors to the search, the reader or its label.

A gold answer's words in a passage do not settle that: "30 days" is in many contracts, and a label
may be in none. So each error is searched for again with its gold answer. A question's own context,
where it has one, says which passage is meant. Otherwise the reader is tried on any passages with
that answer which it had not read.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import cast

from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.offsets import locate
from qa_jax.documents.answers import PassageAnswer
from qa_jax.documents.collection import Collection
from qa_jax.documents.passages import Passage
from qa_jax.documents.scoring import Searched, holds_answer
from qa_jax.inference.metrics import grade
from qa_jax.inference.reader import Reader
from qa_jax.report.analysis import Outcome, Retrieval, Verdict, outcomes_of

_MOST_RETRIED = 2  # Passages for each error.
_NEIGHBOURS = 4  # The words on each side of an answer that tell its place from others.


def searched_outcomes(reader: Reader, searched: Searched) -> list[Outcome]:
    """Return each question's outcome, with a verdict on its search and its passages as context."""
    outcomes, judged = outcomes_of(searched.evaluation, searched.threshold), []
    for index, outcome in enumerate(progress_bar(outcomes, "Tracing errors", unit=" questions")):
        found, search = searched.passages[index], functools.partial(searched.search, index)
        verdict, needed = _judge(outcome, found, search, reader, searched.threshold)
        judged.append(_among_passages(outcome, found, verdict, needed))
    return judged


def _judge(
    outcome: Outcome,
    found: Sequence[Passage],
    search: Callable[[str], Sequence[Passage]],
    reader: Reader,
    threshold: float,
) -> tuple[Verdict, Passage | None]:
    """Return the verdict and, if it is against the search, the passage that the reader needed."""
    example, answer = outcome.example, cast(PassageAnswer, outcome.answer)
    if not example.answers:
        return Verdict.UNANSWERABLE, None
    is_found = holds_answer(found, example)
    read, unread = found[: answer.passages_read], found[answer.passages_read :]
    quoted = _with_neighbours(example)
    if outcome.exact or holds_answer(read, quoted):
        return Verdict.FOUND, None

    def not_read(wanted: Example) -> list[Passage]:
        golds = dict.fromkeys(gold.text for gold in wanted.answers)
        queries = [*(f"{gold} {example.question}" for gold in golds), *golds]
        others = dict.fromkeys(itertools.chain(unread, *map(search, queries)))
        return [one for one in others if one not in read and holds_answer([one], wanted)]

    def against_the_search(needed: Passage) -> tuple[Verdict, Passage]:
        if needed in unread:
            return Verdict.UNREAD, needed
        return Verdict.LOOKALIKE if is_found else Verdict.MISSED, needed

    if meant := not_read(quoted):
        return against_the_search(meant[0])
    holding = not_read(example)
    if not is_found:
        return against_the_search(holding[0]) if holding else (Verdict.NOWHERE, None)
    if not holding or (outcome.answered and _is_near(answer.text, example)):
        return Verdict.FOUND, None

    # Of the passages that were read, only the one that won can beat the new ones.
    rivals = [found[answer.document]] if isinstance(answer.document, int) else []
    offered = rivals + holding[:_MOST_RETRIED]
    again = Collection(reader, lambda *_: offered).answer(example.question, threshold=threshold)
    if not grade(example, again.text)[0] or (needed := offered[cast(int, again.document)]) in read:
        return Verdict.FOUND, None
    return against_the_search(needed)


def _with_neighbours(example: Example) -> Example:
    """Widen each of an example's answers that is in its context to the words around it."""
    context = example.context

    def widened(start: int, end: int) -> Gold:
        before, after = context[:start].split()[-_NEIGHBOURS:], context[end:].split()[:_NEIGHBOURS]
        return Gold(" ".join([*before, context[start:end], *after]))

    places = (locate(gold, context) for gold in example.answers)
    return example._replace(answers=tuple(widened(at.start, at.end) for at in places if at))


def _is_near(text: str, example: Example) -> bool:
    """Return whether a span holds a gold answer, or is part of one."""
    as_gold = example._replace(answers=(Gold(text),))
    golds = [Passage(gold.text) for gold in example.answers]
    return holds_answer([Passage(text)], example) or holds_answer(golds, as_gold)


def _among_passages(
    outcome: Outcome, found: Sequence[Passage], verdict: Verdict, needed: Passage | None
) -> Outcome:
    """Join an outcome's passages as its context, and count its offsets in that."""
    example, answer = outcome.example, outcome.answer
    context = "" if found else "The search found nothing.\n\n"
    spans: dict[str, tuple[int, int]] = {}
    sources, labels = [], []
    shown = [*found, needed] if needed and needed not in found else found
    for rank, passage in enumerate(shown):
        name = passage.file or f"Passage {rank + 1}"
        label = f"[{name}]" if rank < len(found) else f"[Not found by the search: {name}]"
        labels.append((len(context), len(context) + len(label)))
        context += f"{label}\n"
        at = len(context)
        if rank == answer.document:
            answer = dataclasses.replace(answer, start=at + answer.start, end=at + answer.end)
        for gold in example.answers if needed in (None, passage) else ():
            alone = example._replace(answers=(gold,))
            if gold.text not in spans and holds_answer([passage], alone):
                sources.append(name)
                if place := locate(Gold(gold.text), passage.text):
                    spans[gold.text] = at + place.start, at + place.end
        context += f"{passage.text}\n\n"
    source = ", ".join(dict.fromkeys(sources))
    retrieval = Retrieval(verdict, holds_answer(found, example), [*spans.values()], source, labels)
    example = example._replace(context=context.rstrip())
    return outcome._replace(example=example, answer=answer, retrieval=retrieval)
