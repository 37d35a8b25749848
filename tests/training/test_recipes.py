"""Every shipped recipe, shrunk, takes a step and is restored."""

import pytest

from qa_jax import Reader
from qa_jax.config import load_recipe
from qa_jax.config.recipes import shipped_recipes
from qa_jax.storage.run import Run
from tests.data.test_tags import NER_MODEL
from tests.published import write_published

pytestmark = pytest.mark.slow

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
RECIPES = [
    pytest.param(name, marks=[pytest.mark.taggers] if load_recipe(name).embedding.tags else [])
    for name in shipped_recipes()
]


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
