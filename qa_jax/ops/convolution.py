"""Convolutions along the second-last axis."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.linear import dense

_POSITIONS_TOGETHER = 192


def depthwise_convolution(
    x: Float[Array, "batch len dim"], taps: Sequence[Float[Array, "*#batch dim"]]
) -> Float[Array, "batch len dim"]:
    """Convolve by shifted slices, as XLA's grouped convolution is far slower on CPUs and GPUs."""
    first, *rest = (shifted * tap for shifted, tap in zip(_shifts(x, len(taps)), taps, strict=True))
    return sum(rest, first)


def full_convolution(
    x: Float[Array, "*batch len dim"], kernel: Float[Array, "tap*dim out"], backend: Backend
) -> Float[Array, "*batch len out"]:
    """Convolve: on a CPU as one product with copies of the neighbours, which cuDNN does without."""
    *batch, length, width = x.shape
    if backend.hardware.is_cpu:
        # Words are short, so the product takes several as one text.
        together = math.gcd(math.prod(batch), max(1, _POSITIONS_TOGETHER // length))
        neighbours = jnp.concatenate(_shifts(x, len(kernel) // width), -1)
        texts = neighbours.reshape(-1, together * length, len(kernel))
        return dense(texts, kernel, None, backend).reshape(*batch, length, -1)
    texts, taps = x.reshape(-1, length, width), kernel.reshape(-1, width, kernel.shape[1])
    padding = [(len(taps) // 2, (len(taps) - 1) // 2)]  # "SAME" would mirror an even kernel's.
    convolved = jax.lax.conv_general_dilated(
        texts, taps.astype(x.dtype), (1,), padding, dimension_numbers=("NWC", "WIO", "NWC")
    )
    return convolved.reshape(*batch, length, -1)


def _shifts(x: Float[Array, "*batch len dim"], size: int) -> list[Float[Array, "*batch len dim"]]:
    padded = jnp.pad(x, [*[(0, 0)] * (x.ndim - 2), (size // 2, size // 2), (0, 0)])
    return [padded[..., shift : shift + x.shape[-2], :] for shift in range(size)]
