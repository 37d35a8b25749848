"""The readers. Each is called as `reader(batch, mode)` and returns `Logits`."""

from qa_jax.models.bert import BertBiDAFConfig, BertConfig
from qa_jax.models.bidaf import BiDAFConfig
from qa_jax.models.contract import Logits, Mode
from qa_jax.models.qanet import QANetConfig, QANetXLConfig
from qa_jax.models.transformer_xl import TransformerXLConfig

__all__ = [
    "BertBiDAFConfig",
    "BertConfig",
    "BiDAFConfig",
    "Logits",
    "Mode",
    "QANetConfig",
    "QANetXLConfig",
    "TransformerXLConfig",
]
