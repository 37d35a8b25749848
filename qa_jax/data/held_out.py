"""A dev set for a run that was given none: the questions on some of its training documents."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from qa_jax.data.sources import squad, synthetic
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.formats import read_contents
from qa_jax.data.sources.names import read_source
from qa_jax.data.sources.offsets import locate_all
from qa_jax.data.sources.records import Contents, Labelled
from qa_jax.errors import UserError
from qa_jax.files import fingerprint

log = logging.getLogger(__name__)

_SHARE = 0.2
_MOST_QUESTIONS = 2000
_FEWEST_TITLES = 5  # A file with fewer uses them for something else than its documents.


def hold_out(sources: Sequence[str], labelled: Labelled = True) -> list[Example]:
    """Hold out whole documents, chosen by their content alone, so that every seed has the same.

    Beside the user's own data, none is from SQuAD. Both sides keep an answerable question.
    """
    own = [one for one in sources if one != "squad:train"] or sources
    documents, not_found = _documents(own, labelled)
    answered = sorted((one for one in documents if any(e.answers for e in one)), key=len)
    if len(answered) < 2:
        raise UserError(
            "data.train has answers in fewer than two documents, so none can be held out to choose "
            "the checkpoint; give data.dev=FILE"
        )
    chosen, room = [], min(_MOST_QUESTIONS, _SHARE * sum(map(len, documents)))
    for document in documents:
        if len(document) <= room and document is not answered[-1]:
            chosen.append(document)
            room -= len(document)
    if not any(example.answers for document in chosen for example in document):
        chosen.append(answered[0])
    examples = [example for document in chosen for example in document]
    log.info(
        "Holding out %s of %s documents, with %s questions, as the dev set",
        *(f"{len(items):,}" for items in (chosen, documents, examples)),
    )
    contexts = {example.context for example in examples}
    if lost := [example.id for example in not_found if example.context in contexts]:
        log.info(
            "Questions on those documents that are left out, with an answer that is not in the "
            "context: %d (such as %s)",
            *(len(lost), ", ".join(map(repr, lost[:3]))),
        )
    return examples


def _documents(
    sources: Sequence[str], labelled: Labelled
) -> tuple[list[list[Example]], list[Example]]:
    """Group the questions by their title or else their context, and shuffle the groups.

    Those whose answer is not in their context cannot be scored, and are returned apart.
    """
    documents, names, not_found = defaultdict(list), dict[str, str](), []
    for number, source in enumerate(sources, 1):
        contents = _contents(source, labelled)
        titles = contents.titles if len({*contents.titles.values()}) >= _FEWEST_TITLES else {}
        for one in contents.examples:
            if one.answers and not locate_all(one):
                not_found.append(one)
            elif one.is_labelled:
                name = names.setdefault(one.context, titles.get(one.context, one.context))
                id_ = f"{number}-{one.id}" if len(sources) > 1 else one.id
                documents[name].append(one._replace(id=id_))
    return [documents[name] for name in sorted(documents, key=fingerprint)], not_found


def _contents(source: str, labelled: Labelled) -> Contents:
    if source in squad.SPLITS or source in synthetic.PASSAGES:
        return Contents(read_source(source))
    if (contents := read_contents(source, labelled=labelled)).problems or not contents.examples:
        read_source(source, labelled=labelled)  # For its refusal.
    return contents
