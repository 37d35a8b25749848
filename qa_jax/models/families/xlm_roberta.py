"""XLM-RoBERTa (Conneau et al. 2020): RoBERTa's encoder, with a tokenizer for 100 languages."""

from qa_jax.models.families.roberta import ROBERTA

XLM_ROBERTA = ROBERTA._replace(
    model_type="xlm-roberta",
    architecture="XLMRobertaForQuestionAnswering",
    tokenizer_class="XLMRobertaTokenizer",
)
