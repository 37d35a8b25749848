"""Our tokens and logits against Transformers' own, from the same folder."""

import jax
import numpy as np
import pytest

from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.inference.member import Member
from qa_jax.storage.loading import load_saved
from tests.published import model_options, write_tokenizer
from tests.samples import passages

EXAMPLES = [*passages()[:20:7], Example("x", "Où est Zoë?", "Zoë: 東京, 3.5 km. 🙂")]


@pytest.mark.torch
@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("has_tokenizer_json", [False, True])
def test_logits_and_attention_agree_with_transformers(family, has_tokenizer_json, tmp_path):
    import torch
    import transformers

    torch.manual_seed(0)
    # An epsilon large enough to matter, and weights large enough to tell the GELUs apart.
    options = model_options(family, write_tokenizer(tmp_path, family)) | {"layer_norm_eps": 0.01}
    theirs = transformers.AutoModelForQuestionAnswering.from_config(
        transformers.AutoConfig.for_model(family, **options), attn_implementation="eager"
    ).eval()
    for weight in theirs.parameters():
        weight.data += 0.4 * torch.randn_like(weight)
    theirs.save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    if has_tokenizer_json:
        tokenizer.backend_tokenizer.enable_truncation(8)  # As some published files ask.
        tokenizer.backend_tokenizer.enable_padding(length=128)
        tokenizer.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))

    member = Member(load_saved(tmp_path), {})
    predictor, weights = member.predictor, member.weights
    features = predictor.features(build_corpus(EXAMPLES, predictor.vocabulary.tokenizer))
    for row, ours in enumerate(predictor.logits(weights, features)):
        pair = tokenizer(EXAMPLES[row].question, EXAMPLES[row].context, return_tensors="pt")
        with torch.no_grad():
            output = theirs(**pair, output_attentions=True)
        question, context = (np.flatnonzero(np.equal(pair.sequence_ids(), n)) for n in (0, 1))
        expected = torch.cat([output.start_logits, output.end_logits]).numpy()[:, [0, *context]]
        np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-5)

    attention = output.attentions[-1][0].numpy()[:, context][:, :, question]
    expected = (attention / attention.sum(-1, keepdims=True)).mean(0)
    found = jax.device_get(predictor.attention(weights, features, row))
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)
