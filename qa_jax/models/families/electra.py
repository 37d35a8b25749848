"""ELECTRA (Clark et al. 2020): BERT's encoder, whose embeddings may be narrower than its layers."""

from flax import nnx

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.families import bert
from qa_jax.models.families.family import Options, WeightNames, dense


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    _embedding_width(options)
    return bert.read_layout(options, pair)


def build(layout: EncoderLayout, dropout: float, rngs: nnx.Rngs) -> bert.BertEncoder:
    return bert.BertEncoder(layout, dropout, rngs, _embedding_width(Options.of(layout)))


def weight_names(layout: EncoderLayout) -> WeightNames:
    is_narrow = _embedding_width(Options.of(layout)) != layout.width
    return bert.weight_names(layout) | (dense("widen", "embeddings_project") if is_narrow else {})


def _embedding_width(options: Options) -> int:
    return options.size("embedding_size", default=128)


ELECTRA = bert.BERT._replace(
    model_type="electra",
    architecture="ElectraForQuestionAnswering",
    prefix="electra",
    read_layout=read_layout,
    build=build,
    weight_names=weight_names,
)
