"""The readers, and the blocks to build another from. See docs/your-own-reader.md."""

from qa_jax.data.batching.batch import Batch, Labels, Text
from qa_jax.models.attention_flow import AttentionFlow
from qa_jax.models.bert import BertBiDAFConfig, BertConfig, PretrainedConfig
from qa_jax.models.bidaf import BiDAFConfig
from qa_jax.models.contract import Frozen, Logits, Mode, freeze
from qa_jax.models.embedding import Embedding
from qa_jax.models.encoder import Encoder, EncoderConfig
from qa_jax.models.families import pretrained_encoder
from qa_jax.models.layers import BiLSTM, Dense, Highway, LayerNorm, Pointer
from qa_jax.models.losses import span_losses
from qa_jax.models.qanet import QANetConfig, QANetXLConfig
from qa_jax.models.transformer_xl import TransformerXLConfig
from qa_jax.ops.masking import length_mask, masked_softmax

__all__ = [
    "AttentionFlow",
    "Batch",
    "BertBiDAFConfig",
    "BertConfig",
    "BiDAFConfig",
    "BiLSTM",
    "Dense",
    "Embedding",
    "Encoder",
    "EncoderConfig",
    "Frozen",
    "Highway",
    "Labels",
    "LayerNorm",
    "Logits",
    "Mode",
    "Pointer",
    "PretrainedConfig",
    "QANetConfig",
    "QANetXLConfig",
    "Text",
    "TransformerXLConfig",
    "freeze",
    "length_mask",
    "masked_softmax",
    "pretrained_encoder",
    "span_losses",
]
