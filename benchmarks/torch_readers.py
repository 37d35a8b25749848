"""QANet and BiDAF as an expert would write them in PyTorch, with the same names for weights."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.torch_forms import Style
from qa_jax.config import Config, WordTable
from qa_jax.data.batching.batch import ALPHABET, NO_ANSWER, UNKNOWN, Batch, Text
from qa_jax.models import BiDAFConfig, QANetConfig
from qa_jax.models.embedding import CHARACTER_KERNEL
from qa_jax.ops.masking import MASKED
from qa_jax.ops.positions import sinusoids

_LONGEST = 4096


def real_tokens(text: Text) -> Tensor:
    return torch.arange(text.words.shape[1], device=text.words.device) < text.lengths[:, None]


class Highway(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            gate, update = layer(x).chunk(2, -1)
            x = torch.lerp(x, update.relu(), gate.sigmoid())
        return x


class Characters(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(ALPHABET, width))
        self.filters = nn.Linear(CHARACTER_KERNEL * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids: Tensor) -> Tensor:
        real, reach = (ids != 0)[..., None], CHARACTER_KERNEL // 2
        if ids.is_cuda:  # As in our model, this spares a GPU the gradient's scatter.
            x = (ids[..., None] == torch.arange(ALPHABET, device=ids.device)).to(
                self.table
            ) @ self.table
        else:
            x = F.embedding(ids.long(), self.table)
        x = F.pad(self.dropout(x * real), (0, 0, reach, reach))
        windows = torch.cat([x[:, k : k + ids.shape[1]] for k in range(CHARACTER_KERNEL)], -1)
        return (self.filters(windows) * real).amax(1).relu()


class Embedding(nn.Module):
    def __init__(self, config: Config, words: WordTable) -> None:
        super().__init__()
        options, width = config.embedding, config.model.width
        self.exact_match, letters = (
            options.exact_match,
            options.characters * options.character_width,
        )
        self.words = nn.ParameterDict({"table": torch.empty(2, words.width)})
        self.characters = Characters(letters, options.character_dropout) if letters else None
        self.projection = nn.Linear(words.width + 3 * self.exact_match + letters, width, bias=False)
        self.highway, self.dropout = Highway(width), nn.Dropout(config.model.dropout)

    def forward(self, text: Text, other: Text) -> Tensor:
        reserved = torch.stack([text.words == NO_ANSWER, text.words == UNKNOWN], -1)
        learned = reserved.float() @ self.words["table"]
        parts = [self.dropout(text.vectors.to(learned) + learned)]
        if self.exact_match:
            matches = (text.forms[:, :, None] == other.forms[:, None]).any(2) & (text.forms >= 0)
            parts.append(matches.to(learned))
        if self.characters:
            spelled = self.characters(text.distinct.characters)  # Each word once, as ours does.
            parts.append(F.embedding(text.distinct.ids, spelled))
        return self.highway(self.projection(torch.cat(parts, -1)))


class Flow(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.empty(3, width))

    def forward(self, c: Tensor, q: Tensor, in_context: Tensor, in_question: Tensor) -> Tensor:
        scores = c @ (q * self.weights[2] + self.weights[0]).mT + (q @ self.weights[1])[:, None]
        over_question = scores.float().masked_fill(~in_question[:, None], MASKED).softmax(2)
        over_context = scores.float().masked_fill(~in_context[..., None], MASKED).softmax(1)
        a, b = over_question @ q, over_question @ (over_context.mT @ c)
        c = c.to(a)
        return torch.cat([c, a, c * a, c * b], -1)


class Pointer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.empty(inputs))

    def forward(self, first: Tensor, second: Tensor, real: Tensor) -> Tensor:
        return (torch.cat([first, second], -1) @ self.weights).float().masked_fill(~real, MASKED)


class StartHint(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.marks = nn.Parameter(torch.empty(2, width))

    def forward(self, x: Tensor, start: Tensor) -> Tensor:
        here = F.pad(start.softmax(1)[:, 1:], (1, 0))
        return x + (torch.stack([here, here.cumsum(1)], -1) @ self.marks).to(x)


class Answerability(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.verdict = nn.Linear(2 * width, width), nn.Parameter(torch.empty(width))

    def forward(self, x: Tensor, start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        likely = torch.stack([start, end], 1).softmax(2) @ x.float()
        doubt = self.hidden(likely.flatten(1)).tanh() @ self.verdict
        on_the_slot = F.pad(doubt[:, None], (0, start.shape[1] - 1))
        return start + on_the_slot, end + on_the_slot


class Convolution(nn.Module):
    def __init__(self, width: int, kernel: int, style: Style) -> None:
        super().__init__()
        self.norm, self.pointwise = nn.LayerNorm(width), nn.Linear(width, width)
        self.taps, self.shifted_sums = nn.Parameter(torch.empty(kernel, width)), style.shifted_sums

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        (kernel, width), length = self.taps.shape, x.shape[1]
        x = self.norm(x) * real[..., None]
        if self.shifted_sums:
            x = F.pad(x, (0, 0, kernel // 2, kernel // 2))
            x = sum(x[:, k : k + length] * self.taps[k] for k in range(kernel))
        else:  # As an image with its channels last, which needs no transposed copy.
            taps = self.taps.T[:, None, None]
            x = F.conv2d(x.mT[:, :, None], taps, padding=(0, kernel // 2), groups=width)[:, :, 0].mT
        return self.pointwise(x).relu()


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm, self.heads = nn.LayerNorm(width), heads
        self.qkv, self.output = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, real[:, None, None])
        return self.output(attended.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.inner, self.outer = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        return self.outer(self.inner(self.norm(x)).relu())


class Block(nn.Module):
    def __init__(self, model: QANetConfig, convolutions: int, kernel: int, style: Style) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            Convolution(model.width, kernel, style) for _ in range(convolutions)
        )
        self.attention = Attention(model.width, model.heads)
        self.feed_forward = FeedForward(model.width, model.expansion * model.width)
        self.dropout = nn.Dropout(model.dropout)

    def forward(self, x: Tensor, real: Tensor, positions: Tensor, survival: Tensor) -> Tensor:
        x = x + positions.to(x)
        for index, layer in enumerate([*self.convolutions, self.attention, self.feed_forward]):
            update = self.dropout(layer(x, real))
            if self.training:
                survives = torch.rand(len(x), 1, 1, device=x.device) < survival[index]
                update = update * (survives / survival[index]).to(update)
            x = x + update
        return x


class Encoder(nn.Module):
    def __init__(
        self, model: QANetConfig, blocks: int, convolutions: int, kernel: int, style: Style
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(model, convolutions, kernel, style) for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(model.width)
        depth = torch.arange(1, blocks * (convolutions + 2) + 1).view(blocks, -1)
        positions = torch.from_numpy(sinusoids(np.arange(_LONGEST), model.width))
        positions *= model.position_scale
        self.register_buffer("survival", 1 - model.layer_drop * depth / depth.numel(), False)
        self.register_buffer("positions", positions, False)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        for block, survival in zip(self.blocks, self.survival, strict=True):
            x = block(x, real, self.positions[: x.shape[1]], survival)
        return self.norm(x).to(x)


class QANet(nn.Module):
    def __init__(self, config: Config, words: WordTable, style: Style) -> None:
        super().__init__()
        model, width = config.model, config.model.width
        self.embedding, self.flow = Embedding(config, words), Flow(width)
        self.embedding_encoder = Encoder(
            model, 1, model.embedding_convolutions, model.embedding_kernel, style
        )
        self.projection, self.dropout = nn.Linear(4 * width, width), nn.Dropout(model.dropout)
        self.model_encoder = Encoder(model, model.blocks, model.convolutions, model.kernel, style)
        self.start, self.end = Pointer(2 * width), Pointer(2 * width)
        self.start_hint = StartHint(width) if model.end_sees_start else None
        self.answerability = Answerability(width) if model.answerability else None

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        real, asked = map(real_tokens, batch)
        context = self.embedding_encoder(self.embedding(batch.context, batch.question), real)
        question = self.embedding_encoder(self.embedding(batch.question, batch.context), asked)
        x = self.dropout(self.projection(self.flow(context, question, real, asked)))
        first = self.model_encoder(x, real)
        second = self.model_encoder(first, real)
        start = self.start(first, second, real)
        hinted = self.start_hint(second, start) if self.start_hint else second
        third = self.model_encoder(hinted, real)
        end = self.end(first, third, real)
        return self.answerability(third, start, end) if self.answerability else (start, end)


class BiLSTM(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float, style: Style) -> None:
        super().__init__()
        self.packed, self.dropout = style.packed, nn.Dropout(dropout)
        self.lstms = nn.ModuleList(
            nn.LSTM(inputs, width, batch_first=True, bidirectional=style.packed)
            for _ in range(1 if style.packed else 2)
        )

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        if x.is_cuda:  # Before cuDNN 9.13, bfloat16 would send PyTorch to its slow, stepwise LSTM.
            x = x.float()
        if self.packed:
            packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False)
            hidden = self.lstms[0](packed)[0]
            return self.dropout(
                nn.utils.rnn.pad_packed_sequence(hidden, True, total_length=x.shape[1])[0]
            )
        # Each text reversed in place, so that its padding comes last in both directions.
        order = (lengths[:, None] - 1 - torch.arange(x.shape[1], device=x.device)) % x.shape[1]
        backward = self.lstms[1](x.take_along_dim(order[..., None], 1))[0]
        return self.dropout(
            torch.cat([self.lstms[0](x)[0], backward.take_along_dim(order[..., None], 1)], -1)
        )

    def converted(self, kernel: Tensor, bias: Tensor, recurrent: Tensor) -> dict[str, Tensor]:
        state = {}
        for way, (inputs, shift) in enumerate(zip(kernel.chunk(2), bias.chunk(2), strict=True)):
            name = "lstms.0.{}_l0" + "_reverse" * way if self.packed else f"lstms.{way}.{{}}_l0"
            values = {
                "weight_ih": inputs,
                "weight_hh": recurrent[way].T,
                "bias_ih": shift,
                "bias_hh": 0 * shift,
            }
            state |= {name.format(key): value for key, value in values.items()}
        return state


class BiDAF(nn.Module):
    def __init__(self, config: Config, words: WordTable, style: Style) -> None:
        super().__init__()
        width, dropout = config.model.width, config.model.dropout
        self.embedding, self.flow = Embedding(config, words), Flow(2 * width)
        self.encoder, self.lower, self.upper, self.ending = (
            BiLSTM(factor * width, width, dropout, style) for factor in (1, 8, 2, 2)
        )
        self.start, self.end = Pointer(10 * width), Pointer(10 * width)
        self.start_hint = StartHint(2 * width) if config.model.end_sees_start else None
        self.answerability = Answerability(2 * width) if config.model.answerability else None

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        (real, asked), lengths = map(real_tokens, batch), batch.context.lengths
        context = self.encoder(self.embedding(batch.context, batch.question), lengths)
        question = self.encoder(
            self.embedding(batch.question, batch.context), batch.question.lengths
        )
        flow = self.flow(context, question, real, asked)
        modelled = self.upper(self.lower(flow, lengths), lengths)
        start = self.start(flow, modelled, real)
        hinted = self.start_hint(modelled, start) if self.start_hint else modelled
        ending = self.ending(hinted, lengths)
        end = self.end(flow, ending, real)
        return self.answerability(ending, start, end) if self.answerability else (start, end)


# Compiled one by one, so that a block is compiled once and not for each of its 21 uses.
COMPILED_PARTS = Block | Embedding | Flow | Pointer | StartHint | Answerability
READERS = {QANetConfig: QANet, BiDAFConfig: BiDAF}


def twin(
    config: Config, words: WordTable, weights: Mapping[str, np.ndarray], style: Style
) -> nn.Module:
    """Build the PyTorch reader for `config`, holding our flat `weights`."""
    reader, state = READERS[type(config.model)](config, words, style), {}
    for name, array in weights.items():
        owner, _, leaf = name.removeprefix("head.").rpartition(".")
        renamed = "weight" if leaf in ("kernel", "scale") else leaf
        state[f"{owner}.{renamed}"] = torch.tensor(array.T if leaf == "kernel" else array)
    for name, module in reader.named_children():
        if isinstance(module, BiLSTM):
            ours = (
                state.pop(f"{name}.{part}") for part in ("gates.weight", "gates.bias", "recurrent")
            )
            state |= {f"{name}.{key}": value for key, value in module.converted(*ours).items()}
    reader.load_state_dict(state)
    return reader
