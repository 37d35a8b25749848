"""Published models: their tokenizer, layout and weights, and settings to suit them."""

import dataclasses
import json
import re
from pathlib import Path

import jax
import numpy as np
import safetensors
from flax import nnx
from jaxtyping import Float

from qa_jax.config import Config, DataConfig, EmbeddingConfig, EncoderLayout, TrainConfig
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.features import Features
from qa_jax.data.cache import cached
from qa_jax.data.hub import model_folder, read_options
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.text.subwords import Subwords
from qa_jax.data.text.tokenizer_files import TOKENIZER_FILES, pair_template, read_tokenizer
from qa_jax.data.vectors.vocabulary import subword_vocabulary
from qa_jax.errors import UserError, first_line
from qa_jax.files import read_record, reading, write_record
from qa_jax.models import BertConfig
from qa_jax.models.bert import Bert
from qa_jax.models.contract import Mode
from qa_jax.models.families import FAMILIES
from qa_jax.models.families.family import Options, PretrainedEncoder, WeightNames
from qa_jax.models.pure import PureReader
from qa_jax.storage.checkpoints import Arrays
from qa_jax.storage.export import SIDECAR, with_sidecar
from qa_jax.storage.saved import NEVER_ABSTAIN, UNTUNED_THRESHOLD, Provenance, SavedReader

WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_LONGEST_ANSWER = 100  # In tokens. A quoted clause or sentence fits.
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


def load_published(source: str) -> SavedReader:
    subwords = read_encoder(source)
    config, vocabulary = _config_for(source, subwords.layout), subword_vocabulary(subwords, {})
    weights = _weights_for(source, {"encoder.": subwords.layout}, with_head=True)
    if "pointers.kernel" not in weights:
        raise UserError(
            f"{source} has not learned to answer questions; "
            f"train it with --config bert model.encoder={source}"
        )
    saved = SavedReader(config, vocabulary, weights, UNTUNED_THRESHOLD, Provenance(), source)
    # The hub's client warns of a request that matches no file.
    if ours := with_sidecar(saved, model_folder(source, [SIDECAR, "config.json"])):
        return ours
    if _has_learned_to_abstain(saved):
        return saved
    provenance = Provenance(learned_to_abstain=False)
    return dataclasses.replace(saved, threshold=NEVER_ABSTAIN, provenance=provenance)


def read_encoder(source: str) -> Subwords:
    """Read all of an encoder but its weights."""
    folder = model_folder(source, ("config.json", *TOKENIZER_FILES))
    if not (options := Options(read_options(folder / "config.json"))):
        raise UserError(f"{source} is not a published model: it has no config.json")
    if (family := FAMILIES.get(str(options.get("model_type", "bert")))) is None:
        raise UserError(
            f"{source} has model_type {options['model_type']!r}; "
            f"what can be read is {', '.join(FAMILIES)}"
        )
    try:
        tokenizer = read_tokenizer(folder, family.tokenizer_class)
    except Exception as error:  # The tokenizers library raises bare exceptions.
        raise UserError(f"cannot read the tokenizer of {source}: {first_line(error)}") from error
    try:
        layout = family.read_layout(options, pair_template(tokenizer))
        if (tokens := tokenizer.get_vocab_size()) > layout.tokens:
            raise ValueError(f"its tokenizer has {tokens} tokens, its model {layout.tokens}")
        if layout.width % layout.heads:
            raise ValueError("its width is not a multiple of its number of attention heads")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"cannot use {source}: {first_line(error)}") from error
    return Subwords(
        tokenizer.to_str(), layout._replace(family=family.model_type, options=json.dumps(options))
    )


def published_weights(source: str, reader: PureReader) -> Arrays:
    """Read the weights of each pretrained encoder, and of a span head if both sides have one."""
    encoders = {
        "".join(f"{key}." for key in path): node.layout
        for path, node in nnx.iter_graph(reader.outline)
        if isinstance(node, PretrainedEncoder)
    }
    if not encoders:
        raise UserError(
            f"the reader holds no encoder to give the weights of {source} to; "
            "make one with qa_jax.models.pretrained_encoder"
        )
    return _weights_for(source, encoders, with_head=isinstance(reader.outline, Bert))


def _weights_for(source: str, encoders: dict[str, EncoderLayout], *, with_head: bool) -> Arrays:
    family = FAMILIES[next(iter(encoders.values())).family]
    theirs = _read(source, family.prefix)
    names: WeightNames = {
        prefix + name: parts
        for prefix, layout in encoders.items()
        for name, parts in family.weight_names(layout).items()
    }
    # A classifier's head may have the same name as the span head.
    options = Options.of(next(iter(encoders.values())))
    is_for_spans = "Classification" not in str(options.get("architectures"))
    if with_head:
        names |= {
            name: parts
            for name, parts in family.head_names.items()
            if parts[0] in theirs and (is_for_spans or not name.startswith("pointers."))
        }
    if missing := [part for parts in names.values() for part in parts if part not in theirs]:
        raise UserError(f"the weights of {source} lack {missing[0]!r}")
    return {name: _joined(name, [theirs[part] for part in parts]) for name, parts in names.items()}


def _joined(name: str, parts: list[np.ndarray]) -> np.ndarray:
    array = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return np.ascontiguousarray(array.T) if name.endswith(".kernel") else array


def _config_for(source: str, layout: EncoderLayout) -> Config:
    """Choose settings under which a question and window come to the usual 384 positions."""
    room = min(384, layout.capacity)
    question, overlap = room // 6, room // 3
    return Config(
        model=BertConfig(encoder=source),
        data=DataConfig(
            vectors=None,
            max_question=question,
            window=room - question,
            overlap=overlap,
            max_answer=min(_LONGEST_ANSWER, overlap + 1),  # Some window holds each answer whole.
        ),
        embedding=EmbeddingConfig(characters=False, exact_match=False),
        train=TrainConfig(learning_rate=3e-5),  # The most that fine-tuning takes from a recipe.
    )


def _read(source: str, prefix: str) -> Arrays:
    folder, names = model_folder(source, [WEIGHTS, _INDEX]), [WEIGHTS]
    if not (folder / WEIGHTS).is_file() and (index := read_options(folder / _INDEX)):
        with reading(folder / _INDEX):
            names = sorted({Path(name).name for name in index["weight_map"].values()})
        folder = model_folder(source, names)
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise UserError(f"{source} has no {missing[0]}; Transformers' save_pretrained can write it")
    return {
        key: array for name in names for key, array in _read_file(folder / name, prefix).items()
    }


def _read_file(path: Path, prefix: str) -> Arrays:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            return {_plain(n, prefix): np.asarray(file.get_tensor(n), np.float32) for n in names}
    except (AttributeError, TypeError) as error:  # How safetensors meets a type that NumPy lacks.
        raise UserError(f"{path} must hold float32, float16 or bfloat16 weights") from error
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({first_line(error)})") from error


def _plain(name: str, prefix: str) -> str:
    """Name a weight without the family's prefix, and a norm's as Transformers does today."""
    name = re.sub(rf"^({prefix}|bert|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _has_learned_to_abstain(saved: SavedReader) -> bool:
    """Probe a model once, as its files do not say. It must abstain on most unanswerables."""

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
