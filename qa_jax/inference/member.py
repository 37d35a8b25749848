"""One saved reader, ready to run. A `Reader` holds one of these, or several as an ensemble."""

import dataclasses
from collections.abc import Sequence

from qa_jax.config.resolve import for_inference
from qa_jax.config.values import Changes
from qa_jax.data.batching.features import Features
from qa_jax.data.prepared import load_corpus
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import Corpus, build_corpus
from qa_jax.data.text.tags import tag_corpus
from qa_jax.errors import UserError
from qa_jax.inference.onnx_engine import OnnxEngine
from qa_jax.inference.predictor import Engine, Predictor
from qa_jax.storage.run import Run
from qa_jax.storage.saved import SavedReader


class Member:
    def __init__(self, saved: SavedReader, changes: Changes) -> None:
        config, vocabulary = for_inference(saved.config, changes), saved.vocabulary
        if "data.vectors" in changes and vocabulary.table.width:
            vocabulary = dataclasses.replace(vocabulary, source=config.data.vectors)
        vocabulary.require_source()
        self.saved = dataclasses.replace(saved, config=config, vocabulary=vocabulary)
        self.predictor = Predictor(config, vocabulary, _engine(self.saved))

    def features(self, examples: Sequence[Example]) -> Features:
        corpus, config = build_corpus(examples, self.saved.vocabulary.tokenizer), self.saved.config
        tags = {
            kind: tag_corpus(corpus, kind, config.data.ner_model) for kind in config.embedding.tags
        }
        return self.predictor.features(dataclasses.replace(corpus, tags=tags))

    def corpus_of(self, source: str | None) -> Corpus:
        """Load a labelled set in this reader's tokens: by default, the dev set of its run."""
        saved, run = self.saved, Run(self.saved.run_folder) if self.saved.run_folder else None
        if source is None:
            if run is None:
                raise UserError(
                    f"{saved.name} is not a run, so it has no dev set; give --data FILE"
                )
            return run.dev_set()
        return (run and run.stored_set(source)) or load_corpus(
            [source],
            saved.config.embedding.tags,
            saved.config.data.ner_model,
            saved.vocabulary.tokenizer,
        )


def shared(saved: SavedReader) -> SavedReader:
    """Put any weights on the device, so that several members can have one copy of them."""
    if saved.graph:
        return saved
    import jax

    return dataclasses.replace(saved, weights=jax.device_put(saved.weights))


def _engine(saved: SavedReader) -> Engine:
    if saved.graph:
        return OnnxEngine(saved.graph, saved.vocabulary.table.encoder)
    from qa_jax.inference.xla_engine import XlaEngine
    from qa_jax.ops.hardware import present_hardware

    engine = XlaEngine(saved.config, saved.vocabulary.table, present_hardware())
    engine.reader.require_fit(saved.weights, f"the weights of {saved.name} do not fit its settings")
    return engine.with_weights(saved.weights)
