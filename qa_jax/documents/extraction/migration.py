"""The cells that a journal of release 0.3 holds, as findings at the threshold that they had."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from qa_jax.config import Config
from qa_jax.documents.blocks import Block
from qa_jax.documents.database import best_passages
from qa_jax.documents.extraction.fields import TEXT, Field
from qa_jax.documents.extraction.findings import Finding, Value
from qa_jax.documents.extraction.journal import Journal
from qa_jax.documents.passages import make_passages
from qa_jax.files import fingerprint
from qa_jax.storage.migrations import ADDED_SETTINGS

_CERTAIN = 1000.0  # Log-odds that pass any threshold.
# Those of ADDED_SETTINGS that release 0.3 had. This never grows.
_ADDED_BY_THEN = {
    *("model.end_sees_start", "model.answerability", "model.sublayer_init", "data.pair_length"),
    *("data.excerpt", "data.mismatched", "data.varied", "data.respell", "train.teacher"),
    *("train.teacher_weight", "train.mask_no_answer"),
}


def stable_repr(config: Config) -> str:
    """Describe a config as journals know it: without later settings at their old values."""
    text = repr(config)
    for key in ADDED_SETTINGS.keys() - _ADDED_BY_THEN:
        setting = re.escape(f"{key.partition('.')[2]}={ADDED_SETTINGS[key]!r}")
        text = re.sub(rf", {setting}(?=[,)])", "", text)
    return text


def earlier_findings(
    journal: Journal,
    blocks: Sequence[Block],
    title: str,
    fields: Mapping[str, Field],
    reader: Sequence[str],
    threshold: float,
    passages: int,
) -> Iterator[tuple[str, Finding]]:
    """Search a document as that release did, since it knew a cell by the passages that it read."""
    if not (fields and journal.has_earlier_cells):
        return
    asked = {name: field.question for name, field in fields.items() if field.type == TEXT}
    chosen = best_passages(list(make_passages(blocks, title, "")), asked.values(), passages)
    for (name, question), some in zip(asked.items(), chosen, strict=True):
        shown = [(p.context, p.page, p.turns) for p in some]
        if (key := fingerprint(reader, threshold, question, shown)) in journal:
            yield name, _as_finding(*journal[key])


def _as_finding(text: str, score: float, page: int | None, sentence: str) -> Finding:
    score = min(max(score, 1e-9), 1 - 1e-9)
    if not text:
        return Finding([], math.log(1 / score - 1))
    return Finding([Value(text, _CERTAIN, page, sentence)], _CERTAIN - math.log(score))
