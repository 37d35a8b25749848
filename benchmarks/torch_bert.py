"""Transformers' own BERT as the baseline, given each pair already joined."""

import jax
import torch
import transformers

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Batch
from qa_jax.data.batching.pairs import join
from qa_jax.models import Mode
from qa_jax.models.families.pairs import pair_length
from qa_jax.ops.hardware import Hardware


class TransformersBert(torch.nn.Module):
    """The model, with random weights. Like ours, it has no dropout on its attention weights."""

    def __init__(self, layout: EncoderLayout, dropout: float, batch: Batch) -> None:
        super().__init__()
        options = transformers.BertConfig(
            vocab_size=layout.tokens,
            hidden_size=layout.width,
            num_hidden_layers=layout.layers,
            num_attention_heads=layout.heads,
            intermediate_size=layout.feed_forward,
            max_position_embeddings=layout.positions,
            hidden_dropout_prob=dropout,
            attention_probs_dropout_prob=0.0,
        )
        self.model = transformers.BertForQuestionAnswering(options).train()
        pair = jax.tree.map(
            lambda x: torch.tensor(x).long(),
            join(batch, layout, pair_length(batch, layout, Mode(hardware=Hardware()))),
        )
        # Four axes, which Transformers passes on as they are, with no wait for the device.
        mask = (torch.arange(pair.ids.shape[1]) < pair.lengths[:, None])[:, None, None]
        for name, tensor in (pair._asdict() | {"mask": mask}).items():
            self.register_buffer(name, tensor)

    def forward(self, _: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.model(self.ids, attention_mask=self.mask, token_type_ids=self.segments)
        return output.start_logits.gather(1, self.context), output.end_logits.gather(
            1, self.context
        )

    def compile_layers(self) -> None:
        for layer in self.model.bert.encoder.layer:
            layer.compile(dynamic=False)
