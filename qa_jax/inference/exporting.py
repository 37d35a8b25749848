"""The export of a reader in each format. An ONNX graph is first checked against its source."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from qa_jax.data.sources.examples import Example
from qa_jax.data.vectors.vocabulary import SIGNATURE_WORDS
from qa_jax.errors import UserError, needing_extra
from qa_jax.files import atomic_write, require_empty
from qa_jax.inference.decoder import WindowLogits
from qa_jax.inference.member import Member
from qa_jax.inference.redaction import without_paths, without_private_words
from qa_jax.models.bert import BertConfig
from qa_jax.models.pure import PureReader
from qa_jax.storage.export import GRAPH, fill_export
from qa_jax.storage.saved import SavedReader
from qa_jax.storage.transformers import write_descriptions, write_for_transformers

log = logging.getLogger(__name__)

_PROJECTION = "embedding.projection.kernel"
_BRIDGE = (
    "The bridge over the river was finished in 1932, after eight years of work. It is 503 metres "
    "long, and carries a railway and six lanes of traffic. The city painted it grey, because no "
    "other colour could be bought in such an amount. Tolls paid off the loan in 1988. "
)
_SAMPLES = [
    Example("", "When was the bridge finished?", _BRIDGE),
    Example("", "How long is the bridge?", _BRIDGE),
    Example("", "Why was it painted grey?", _BRIDGE),
    Example("", "Who won the chess tournament?", _BRIDGE),
    Example("", "What paid off the loan?", "Ferries stop at midnight. " * 25 + _BRIDGE),
    Example("", "When do ferries stop?", "Ferries stop at midnight."),
]
# The mean share of the start's and the end's probability that may move to other positions.
_TOLERATED = {False: 1e-3, True: 0.15}
_LARGEST_GRAPH = 2e9  # In bytes, a little under protobuf's limit.


def export(
    saved: SavedReader,
    folder: Path,
    format: str,
    common_words: int,
    vectors: bool,
    int8: bool,
    compact: bool,
) -> None:
    if format not in ("qa_jax", "transformers", "onnx"):
        raise UserError(f'the format must be "qa_jax", "transformers" or "onnx"; got {format!r}')
    if int8 and format != "onnx":
        raise UserError("--int8 needs --format onnx")
    if compact and not (vectors and common_words):
        raise UserError("--compact keeps --common-words vectors, so it cannot be given none")
    if common_words < 0:
        raise UserError(f"--common-words must be from 0; got {common_words}")
    require_empty(folder)
    if format == "transformers":
        return write_for_transformers(without_paths(saved), folder)
    count = common_words if vectors else SIGNATURE_WORDS
    saved = without_private_words(saved, count, limit=count if compact else None)
    words = saved.vocabulary.compacted(_word_projection(saved)) if compact else saved.vocabulary
    words = words if vectors else words.without_vectors()
    with atomic_write(folder) as draft:
        draft.mkdir()
        if format == "onnx":
            _write_graph(saved, draft, int8)
        fill_export(without_paths(dataclasses.replace(saved, vocabulary=words)), draft)


def _word_projection(saved: SavedReader) -> np.ndarray:
    """Find the matrix that is all that a reader applies to a word's vector."""
    kernels = [array for name, array in saved.weights.items() if name.endswith(_PROJECTION)]
    if len(kernels) != 1 or not saved.vocabulary.table.width:
        raise UserError("--compact is for a reader with pretrained word vectors and one Embedding")
    return kernels[0][: saved.vocabulary.table.width]


def _write_graph(saved: SavedReader, folder: Path, int8: bool) -> None:
    with needing_extra("onnx", "exporting to ONNX"):
        import onnx

        from qa_jax.onnx.readers import reader_graph, rewrite_in_8_bits

    if 4 * sum(array.size for array in saved.weights.values()) > _LARGEST_GRAPH:
        raise UserError(
            "this reader's weights are over 2 GB, which is the most that an ONNX file holds"
        )
    source = Member(saved, {"train.precision": "float32"})
    features, reader = source.features(_SAMPLES), PureReader(saved.config, saved.vocabulary.table)
    model = reader_graph(reader, saved.weights, features)
    expected = source.predictor.logits(features)

    def checked(*, int8: bool) -> float:
        graph = Member(dataclasses.replace(saved, graph=folder / GRAPH), {})
        moved = float(np.mean(list(map(_moved, graph.predictor.logits(features), expected))))
        if not moved <= _TOLERATED[int8]:
            raise UserError(
                f"the ONNX graph disagrees with its source on sample texts, by {moved:.1%} of "
                f"their probability, so nothing was written{'; try without --int8' * int8}"
            )
        return moved

    onnx.save(model, folder / GRAPH)
    moved = checked(int8=False)  # The rounding of 8 bits could hide a wrong translation.
    if int8:
        rewrite_in_8_bits(model, folder / GRAPH)
        moved = checked(int8=True)
    if type(saved.config.model) is BertConfig:
        write_descriptions(saved, folder)
    log.info("On sample texts, its probabilities moved by %.2g%% on average", 100 * moved)


def _moved(ours: WindowLogits, theirs: WindowLogits) -> float:
    logits = np.array([ours, theirs])
    chances = np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
    return float(np.abs(chances[0] - chances[1]).sum(-1).mean() / 2)
