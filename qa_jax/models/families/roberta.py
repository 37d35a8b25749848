"""RoBERTa (Liu et al. 2019): BERT's encoder, with one segment and positions that start later."""

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.families import bert
from qa_jax.models.families.family import Options


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    layout = bert.read_layout(options, pair)
    return layout._replace(first_position=options.get("pad_token_id", 1) + 1, context_segment=0)


ROBERTA = bert.BERT._replace(
    model_type="roberta",
    architecture="RobertaForQuestionAnswering",
    prefix="roberta",
    tokenizer_class="RobertaTokenizer",
    read_layout=read_layout,
)
