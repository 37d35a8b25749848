"""DistilBERT (Sanh et al. 2019): BERT's encoder without segments, under other names."""

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.families import bert
from qa_jax.models.families.family import Options

_OPTIONS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
}
_LAYER = bert.LayerNames(
    stack="transformer.layer",
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    output="attention.out_lin",
    attention_norm="sa_layer_norm",
    expand="ffn.lin1",
    contract="ffn.lin2",
    feed_forward_norm="output_layer_norm",
)


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    options.require("activation", "gelu")
    sizes = {name: options.size(own) for own, name in _OPTIONS.items()}
    return bert.read_layout(Options(options | sizes | {"type_vocab_size": 0}), pair)


DISTILBERT = bert.BERT._replace(
    model_type="distilbert",
    architecture="DistilBertForQuestionAnswering",
    prefix="distilbert",
    read_layout=read_layout,
    weight_names=lambda layout: bert.weight_names(layout, _LAYER),
)
