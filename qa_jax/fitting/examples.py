"""The reader's examples for a field: the passages that the search will show it, with answers."""

from collections.abc import Iterator, Mapping, Sequence

from qa_jax.data.sources.examples import Example, Gold
from qa_jax.documents.extraction.search import Outline, with_visible_breaks
from qa_jax.fitting.places import Place
from qa_jax.storage.fields import FittedField

_PASSAGES = 2
_SPREAD = 2.0  # In log-odds, below a value's likeliest place. The reader chooses among the rest.


def examples_for(
    field: FittedField, outline: Outline, places: Mapping[str, Sequence[Place]]
) -> Iterator[Example]:
    """Yield an example for each value in each passage, or one with no answer.

    A passage that has a value only in an unlikely place is neither, and is left out.
    """
    odds, sentences = outline.log_odds(field.search, field.type), outline.sentences
    chosen = outline.best_passages(odds, _PASSAGES)
    likely = []
    for own in filter(None, places.values()):
        best = max(own, key=lambda place: odds[place.sentence]).sentence
        likely.append([place for place in own if odds[place.sentence] >= odds[best] - _SPREAD])
        chosen.append(sentences[best].passage)
    holding = {sentences[place.sentence].passage for own in places.values() for place in own}
    for number in dict.fromkeys(chosen):
        passage = outline.passages[number]
        context = with_visible_breaks(passage.context)
        lead = len(context) - len(passage.text)
        for own in likely:
            here = (place for place in own if sentences[place.sentence].passage == number)
            if golds := tuple(Gold(context[lead + a : lead + b], lead + a) for _, a, b in here):
                yield Example("", field.question, context, golds)
        # A value that was not found may be in any of them, in a form that we do not know.
        if number not in holding and all(places.values()):
            yield Example("", field.question, context)
