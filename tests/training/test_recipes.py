"""Every shipped recipe builds, and one of each architecture, shrunk, trains and is restored."""

import jax
import pytest

from qa_jax import Reader
from qa_jax.config import WordTable, load_recipe
from qa_jax.config.recipes import shipped_recipes
from qa_jax.models import BertBiDAFConfig
from qa_jax.models.pure import PureReader
from qa_jax.storage.run import Run
from qa_jax.testing import ReaderContract
from qa_jax.training.state import state_shapes
from tests.data.test_tags import NER_MODEL
from tests.published import write_published

SHRUNK = {
    "model.width": 32,
    "model.blocks": 1,
    "model.layers": 1,
    "model.convolutions": 0,
    "model.embedding_convolutions": 0,
    "embedding.character_width": 4,
    "embedding.word_length": 4,
    "data.ner_model": NER_MODEL,
    "train.init_from": "none",
    "train.steps": 1,
    "train.batch_size": 4,
}
TRAINED = ["reports/qanet_all", "reports/bidaf_words", "qanet_xl", "transformer_xl"]
TRAINED += ["roberta", "reports/bert_bidaf"]
RECIPES = [
    pytest.param(name, marks=[pytest.mark.taggers] if load_recipe(name).embedding.tags else [])
    for name in TRAINED
]


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_stage_of_a_recipe_has_a_reader_and_an_optimiser(name):
    for config in load_recipe(name).by_stage():
        encoder = ReaderContract.encoder if config.model.pretrained else None
        shallow = {key: 1 for key in ("model.blocks", "model.layers") if key in config.settings()}
        reader = PureReader(config.with_settings(shallow), WordTable(3, 8, encoder))
        state = state_shapes(reader, config)
        trained = {weight for group in state.params.groups for weight in group.names}
        is_frozen = isinstance(config.model, BertBiDAFConfig)
        assert trained
        assert bool(reader.shapes.keys() - trained) == is_frozen
        kept, weights = (jax.tree.leaves(part) for part in (state.opt_state, state.params))
        assert sum(x.size for x in kept) >= sum(x.size for x in weights)


def test_each_architecture_and_optimiser_is_among_those_trained():
    def kinds(names):
        configs = list(map(load_recipe, names))
        return {type(c.model) for c in configs} | {c.train.optimizer for c in configs}

    assert kinds(TRAINED) == kinds(shipped_recipes())


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_takes_a_step_and_restores(name, tiny, cli, tmp_path):
    data = [argument for argument in tiny if argument.startswith("data.")]
    shrunk = [
        f"{key}={value}" for key, value in SHRUNK.items() if key in load_recipe(name).settings()
    ]
    if load_recipe(name).model.pretrained:
        family = "roberta" if name == "roberta" else "bert"
        encoder = write_published(tmp_path / "encoder", family, head=False)
        shrunk += [f"model.encoder={encoder}", "data.vectors=none", "train.time_limit=none"]
    assert cli("train", "--config", name, "--workdir", tmp_path / "run", *data, *shrunk).code == 0

    run = Run(tmp_path / "run")
    restored = cli("eval", "--checkpoint", run.folder).json()
    assert restored == pytest.approx(run.checkpoints.progress(1).scores)
    assert restored["total"] == 12
    if name in ("qanet_xl", "transformer_xl"):
        text = run.dev_set().examples[0].context * 9
        answers = [
            Reader.load(run.folder, [f"model.memory={memory}", "data.window=512"]).answer(
                "Who?", text
            )
            for memory in (128, 256)
        ]
        assert answers[0].score != answers[1].score
