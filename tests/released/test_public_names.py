"""A program written against commit c49b2e5, which uses every name that it made public."""

import dataclasses
import inspect
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from qa_jax import Answer, Reader, UserError
from qa_jax.config import (
    Config,
    DataConfig,
    EmbeddingConfig,
    EncoderLayout,
    ModelConfig,
    TrainConfig,
    WordTable,
    find_recipe,
    load_recipe,
)
from qa_jax.models import (
    BertBiDAFConfig,
    BertConfig,
    BiDAFConfig,
    Logits,
    Mode,
    QANetConfig,
    QANetXLConfig,
    TransformerXLConfig,
)
from qa_jax.models.attention_flow import AttentionFlow
from qa_jax.models.contract import Logits as ContractLogits
from qa_jax.models.embedding import Embedding
from qa_jax.models.layers import Pointer
from qa_jax.storage.run import Run
from tests.inference.test_reader import FACTS
from tests.samples import tiny_data

RELEASED = json.loads(Path(__file__).with_name("c49b2e5-names.json").read_text())


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShallowConfig(ModelConfig):
    def build(self, embedding, words, rngs):
        return Shallow(self, embedding, words, rngs)


class Shallow(nnx.Module):
    """The released manual's reader, with a frozen attribute as it describes."""

    def __init__(self, config, embedding, words, rngs):
        self.embedding = Embedding(embedding, words, config.width, config.dropout, rngs)
        self.flow = AttentionFlow(config.width, rngs)
        self.start = Pointer(4 * config.width, rngs)
        self.frozen = Pointer(4 * config.width, rngs)

    def __call__(self, batch, mode):
        flow, attention = self.flow(*self.embedding(batch, mode.at("embedding")), batch)
        lengths = batch.context.lengths
        return ContractLogits(self.start([flow], lengths), self.frozen([flow], lengths), attention)


@pytest.mark.slow
def test_the_released_manuals_reader_trains_and_restores(cli, tmp_path):
    (tmp_path / "shallow.py").write_text(
        f"from {__name__} import Config, ShallowConfig\n"
        "config = Config(model=ShallowConfig(width=8))"
    )
    settings = [*tiny_data(tmp_path), "train.steps=1", "train.batch_size=4"]
    assert (
        cli(
            "train", "--config", tmp_path / "shallow.py", "--workdir", tmp_path / "run", *settings
        ).code
        == 0
    )
    assert cli("eval", "--checkpoint", tmp_path / "run").json()["total"] == 12
    assert not any(
        "frozen" in name for name in Run(tmp_path / "run").checkpoints.restore(1, "training")
    )


def test_the_reader(demo_run):
    question, reader = (
        "Where does Kamora live?",
        Reader.load(path=[demo_run], overrides=["data.max_answer=9"]),
    )
    answers = [
        reader.answer(question=question, text=FACTS, threshold=reader.threshold),
        *reader.answer_many(pairs=[(question, FACTS)], threshold=1.0),
        reader.answer_from(question=question, documents={"a": FACTS}, threshold=None),
        *reader.top_answers(question=question, text=FACTS, k=1),
    ]
    assert {(a.text, a.start, a.end) for a in answers} == {("Port Elbaton", 16, 28)}
    first = answers[0]
    assert Answer("Port Elbaton", 16, 28, first.score, first.no_answer_probability, None) == first
    with pytest.raises(UserError):
        Reader.load("absent")


def test_the_configs():
    sections = {
        "data": DataConfig(),
        "embedding": EmbeddingConfig(),
        "train": TrainConfig(epochs=20),
    }
    kinds = (
        BertBiDAFConfig,
        BertConfig,
        BiDAFConfig,
        QANetConfig,
        QANetXLConfig,
        TransformerXLConfig,
    )
    for kind in kinds:
        config = Config(model=kind(), **sections).with_settings({"train.seed": 1})
        settings = config.with_overrides(["model.dropout=0"]).settings()
        assert RELEASED["defaults"][kind.__name__] | {
            "train.epochs": 20,
            "train.seed": 1,
            "model.dropout": 0,
        } == {key: settings[key] for key in RELEASED["defaults"][kind.__name__]}
    assert all(load_recipe(find_recipe(name)) == load_recipe(name) for name in RELEASED["recipes"])
    layout = EncoderLayout(9, 8, 1, 2, 8, 64, 0, 2, 1, 1e-5, 1, 2, 1)
    module = BertConfig().build(EmbeddingConfig(), WordTable(9, 0, layout), nnx.Rngs(0))
    assert (layout.capacity, isinstance(module, nnx.Module)) == (62, True)


def test_the_mode():
    mode = Mode(np.arange(2, dtype=np.uint32), jnp.float32, "reference").at("site")
    kept = mode.dropout(jnp.ones((2, 8)), 0.5) > 0
    assert kept.tolist() == RELEASED["dropout"]
    assert list(inspect.signature(Logits).parameters) == ["start", "end", "attention"]


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_the_flags(command, cli):
    words = cli(command, "--help").out.replace(",", " ").split()
    assert set(RELEASED["flags"][command]) <= set(words)
