"""Pretrained encoders. Each family has a file with its config, module and weight names."""

from flax import nnx

from qa_jax.config import WordTable
from qa_jax.errors import UserError
from qa_jax.models.families.bert import BERT
from qa_jax.models.families.deberta import DEBERTA
from qa_jax.models.families.distilbert import DISTILBERT
from qa_jax.models.families.electra import ELECTRA
from qa_jax.models.families.family import PretrainedEncoder
from qa_jax.models.families.modernbert import MODERNBERT
from qa_jax.models.families.roberta import ROBERTA
from qa_jax.models.families.xlm_roberta import XLM_ROBERTA

FAMILIES = {
    family.model_type: family
    for family in (BERT, ROBERTA, DISTILBERT, XLM_ROBERTA, ELECTRA, DEBERTA, MODERNBERT)
}


def pretrained_encoder(words: WordTable, dropout: float, rngs: nnx.Rngs) -> PretrainedEncoder:
    """Build the encoder that `model.encoder` names. The trainer gives it the published weights."""
    if words.encoder is None:
        raise UserError("a reader with a pretrained encoder needs a PretrainedConfig as its config")
    return FAMILIES[words.encoder.family].build(words.encoder, dropout, rngs)
