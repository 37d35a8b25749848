"""Each family's tokens and logits against Transformers' own, from the same folder."""

import json

import numpy as np
import pytest
import tokenizers

from qa_jax import Reader, UserError
from qa_jax.data.sources.examples import Example
from qa_jax.storage.loading import load_saved
from qa_jax.storage.published import read_encoder
from tests.published import (
    SCRIPTS,
    model_options,
    write_tokenizer,
    write_unigram_tokenizer,
)
from tests.samples import passages

pytestmark = pytest.mark.torch

EXAMPLES = [*passages()[:8:7], Example("x", "Où est Zoë?", "Zoë: 東京, 3.5 km. 🙂")]
DEBERTA = {"relative_attention": True, "share_att_key": True, "position_biased_input": False}
DEBERTA |= {"pos_att_type": "p2c|c2p", "norm_rel_ebd": "layer_norm", "type_vocab_size": 0}
DEBERTA |= {"position_buckets": 16, "max_relative_positions": 40, "pad_token_id": 0}
MODERN = {"local_attention": 8, "norm_eps": 0.01, "pad_token_id": 1}
MODERN |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
# Each model's type, whose tokenizer it has, and its own options.
MODELS = {
    "bert": ("bert", "bert", {}),
    "roberta": ("roberta", "roberta", {}),
    "distilbert": ("distilbert", "bert", {"hidden_dim": 24}),
    "xlm-roberta": ("xlm-roberta", "xlm-roberta", {}),
    "electra": ("electra", "bert", {"embedding_size": 8}),
    "deberta-v2": (
        "deberta-v2",
        "deberta-v2",
        DEBERTA | {"conv_kernel_size": 3, "conv_act": "gelu"},
    ),
    "deberta-v3": ("deberta-v2", "deberta-v2", DEBERTA),
    "modernbert": ("modernbert", "roberta", MODERN),
}


def write_model(folder, name):
    import torch
    import transformers

    torch.manual_seed(0)
    model_type, tokens, own = MODELS[name]
    write = write_tokenizer if tokens in ("bert", "roberta") else write_unigram_tokenizer
    # An epsilon large enough to matter, and weights large enough to tell the GELUs apart.
    options = model_options(tokens, write(folder, tokens))
    options |= {} if name == "distilbert" else {"layer_norm_eps": 0.01}
    config = transformers.AutoConfig.for_model(model_type, **options | own)
    model = transformers.AutoModelForQuestionAnswering.from_config(config)
    for weight in model.parameters():
        weight.data += 0.4 * torch.randn_like(weight)
    model.save_pretrained(folder, max_shard_size="20KB")
    if name == "modernbert":
        transformers.RobertaTokenizer.from_pretrained(folder).save_pretrained(folder)


def their_logits(folder, example, **more):
    import torch
    import transformers

    auto = transformers.AutoModelForQuestionAnswering
    model, loading = auto.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(loading.values())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pair = tokenizer(example.question, example.context, return_tensors="pt")
    with torch.no_grad():
        output = model(**pair, **more)
    question, context = (np.flatnonzero(np.equal(pair.sequence_ids(), n)) for n in (0, 1))
    logits = torch.cat([output.start_logits, output.end_logits]).numpy()[:, [0, *context]]
    return logits, output.attentions and output.attentions[-1][0].numpy()[:, context][..., question]


@pytest.mark.parametrize("name", MODELS)
def test_logits_agree_with_transformers_and_so_do_an_exports(name, tmp_path, cli):
    write_model(folder := tmp_path / "model", name)
    assert (folder / "model.safetensors.index.json").exists()
    (member,) = Reader.load(folder)._members
    found = member.predictor.logits(member.features(EXAMPLES))
    command = ["export", "--checkpoint", folder, "--format=transformers", "--out", tmp_path / "out"]
    assert cli(*command).code == 0
    for example, ours in zip(EXAMPLES, found, strict=True):
        expected = their_logits(folder, example)[0]
        np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-5)
        np.testing.assert_array_equal(their_logits(tmp_path / "out", example)[0], expected)
    assert read_encoder(str(tmp_path / "out")).identity == read_encoder(str(folder)).identity


def test_the_attention_map_is_the_last_layers(tmp_path):
    write_model(tmp_path, "bert")
    (member,) = Reader.load(tmp_path)._members
    _, attention = their_logits(tmp_path, EXAMPLES[0], output_attentions=True)
    found = member.predictor.attention(member.features(EXAMPLES), 0)
    expected = (attention / attention.sum(-1, keepdims=True)).mean(0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bert", {"do_lower_case": False}),
        ("bert", {"strip_accents": False, "tokenize_chinese_chars": False}),
        ("roberta", {"add_prefix_space": True}),
        ("xlm-roberta", {"add_prefix_space": False}),
        ("deberta-v3", {"do_lower_case": True, "split_by_punct": True}),
    ],
)
def test_tokenizer_options_beat_tokenizer_json_as_they_do_in_transformers(name, options, tmp_path):
    import transformers

    write_model(tmp_path, name)
    plain = read_encoder(str(tmp_path))
    padded = tokenizers.Tokenizer.from_str(plain.definition)
    padded.enable_truncation(8)  # As some published files ask.
    padded.enable_padding(length=128)
    padded.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(options))
    text, ours = f"{EXAMPLES[0].context} {EXAMPLES[2].context}", read_encoder(str(tmp_path))
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)(text, add_special_tokens=False)
    assert [ours.words.index(word) for word, _, _ in ours.split(text)] == expected["input_ids"]
    assert list(ours.split(text)) != list(plain.split(text))


@pytest.mark.parametrize("text", SCRIPTS)
def test_offsets_in_chinese_arabic_and_thai(text, tmp_path):
    write_model(tmp_path, "xlm-roberta")
    context = f"🙂 {text}\r\n{text}"
    tokens = [token for token in read_encoder(str(tmp_path)).split(context) if token[1] > 0]
    pieces = [(word.lstrip("▁"), context[start:end]) for word, start, end in tokens]
    assert "".join(piece for piece, _ in pieces) == "".join(2 * text.split())
    assert all(piece == covered for piece, covered in pieces if piece)


def test_a_reader_that_transformers_has_no_class_for_is_refused(demo_run, tmp_path):
    with pytest.raises(UserError, match="no class for a QANet"):
        Reader.load(demo_run).export(tmp_path / "out", format="transformers")


@pytest.mark.parametrize("name", ["distilbert", "electra", "deberta-v2", "modernbert"])
def test_each_new_module_is_fine_tuned_from_its_published_weights(name, tiny, cli, tmp_path):
    write_model(tmp_path / "model", name)
    files = [argument for argument in tiny if argument.startswith(("data.train", "data.dev"))]
    command = ["train", "--config=bert", f"model.encoder={tmp_path / 'model'}", *files]
    settings = ["data.buckets=1", "train.steps=1", "train.batch_size=2"]
    assert cli(*command, *settings, "--workdir", tmp_path / "run").code == 0
    before, after = (load_saved(tmp_path / folder).weights for folder in ("model", "run"))
    assert 1e-6 < max(np.abs(after[key] - before[key]).max() for key in before) < 1e-4
