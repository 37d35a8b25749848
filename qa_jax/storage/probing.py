"""A probe of whether a published reader has learned to abstain, which its files do not say."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.features import Features
from qa_jax.data.cache import cached
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.files import read_record, write_record
from qa_jax.models.contract import Mode
from qa_jax.models.pure import PureReader
from qa_jax.storage.saved import SavedReader

# Each text holds a tempting answer of the right kind, as SQuAD 2.0's unanswerable questions do.
_UNANSWERABLE = [
    ("Who designed the castle?", "The bridge was designed by Maren Holt."),
    ("When did the school close?", "The museum opened in 1932."),
    ("How many cats live on the farm?", "The ship carried 240 passengers."),
    ("Where was the painter born?", "The treaty was signed in Lisbon."),
    ("What do the sailors eat?", "The roof is made of copper."),
    ("Who lost the election?", "Ada Kimura founded the company."),
    ("How long is the river?", "The tower is 41 metres tall."),
    ("Why did the king resign?", "The match was cancelled because of rain."),
]


def has_learned_to_abstain(saved: SavedReader) -> bool:
    """Ask a reader questions with no answer, once for each model. It must abstain on most."""

    def write(folder: Path) -> None:
        write_record(folder / "odds.json", {"log_odds": _best_log_odds(saved).tolist()})

    inputs = [_UNANSWERABLE, saved.brief_fingerprint()]
    record = cached("probes", inputs, write, lambda folder: read_record(folder / "odds.json"))
    return bool(np.median(record["log_odds"]) < 0)


def _best_log_odds(saved: SavedReader) -> Float[np.ndarray, "question"]:
    """Measure each question's best span against the no-answer slot."""
    config, vocabulary = saved.config, saved.vocabulary
    reader = PureReader(config, vocabulary.table)
    reader.require_fit(saved.weights, f"the weights of {saved.name} do not fit its settings")
    corpus = build_corpus([Example("", *pair) for pair in _UNANSWERABLE], vocabulary.tokenizer)
    features = Features(corpus, vocabulary, config.data, config.embedding)
    shape = Shape(int(features.context_lengths.max()), int(features.question_lengths.max()))
    batch = features.batch(np.arange(len(features)), shape).with_vectors(features.vectors)
    logits = jax.jit(lambda weights, batch: reader(weights, batch, Mode(kernels="reference"))[:2])
    start, end = (
        side[:, 1:] - side[:, :1] for side in jax.device_get(logits(saved.weights, batch))
    )
    return (np.maximum.accumulate(start, 1) + end).max(1)
