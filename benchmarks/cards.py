"""NVIDIA cards, described to XLA so that it compiles for one that is not there."""

import functools
import importlib.util
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from qa_jax.errors import UserError
from qa_jax.ops.attention import cudnn_attention
from qa_jax.ops.hardware import Hardware

_SHARE_FOR_JAX = 0.75  # Of a card's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    bytes_per_second: float
    memory: float

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.name, self.capability, int(_SHARE_FOR_JAX * self.memory))

    def devices(self, count: int) -> list[Any]:
        if not importlib.util.find_spec("jax_plugins"):
            raise UserError(
                "compiling for a card needs jax[cuda12]: pip install -r requirements.txt"
            )
        (major, minor), shared = self.capability, self.hardware.shared_memory
        extension = "feature_extension: ACCELERATED_FEATURES" if major == 9 else ""
        description = f"""
            gpu_device_info {{
              threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
              shared_memory_per_block: 49152 shared_memory_per_block_optin: {shared}
              shared_memory_per_core: {shared + 1024}
              core_count: {self.multiprocessors} fpus_per_core: 128
              block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
              memory_bandwidth: {int(self.bytes_per_second)} device_memory_size: {int(self.memory)}
              l2_cache_size: 52428800 clock_rate_ghz: 1.98
              registers_per_core_limit: 65536 registers_per_block_limit: 65536
              cuda_compute_capability {{ major: {major} minor: {minor} {extension} }}
            }}
            platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }}
            device_description_str: "{self.name}"
        """
        topology = f"1x1x{count}"
        return topologies.get_topology_desc(
            self.name, "cuda", target_config=description, topology=topology
        ).devices

    def sharding(self) -> NamedSharding:
        """Return the placement of an array on one such card."""
        return NamedSharding(Mesh(self.devices(1), ("card",)), PartitionSpec())


@functools.cache
def builds_cudnn(card: Card) -> bool:
    """Say whether cuDNN's attention compiles here. Later JAX needs a card's driver to plan it."""
    sharding = card.sharding()
    qkv = jax.ShapeDtypeStruct((1, 16, 48), jnp.bfloat16, sharding=sharding)
    lengths = jax.ShapeDtypeStruct((1,), jnp.int32, sharding=sharding)
    try:
        jax.jit(cudnn_attention, static_argnums=2).lower(qkv, lengths, 1, None).compile()
    except jax.errors.JaxRuntimeError as error:
        if "deviceless cuDNN" not in str(error):
            raise
        return False
    return True


CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", (9, 0), 132, 3.35e12, 80e9),
    "a100": Card("NVIDIA A100-SXM4-40GB", (8, 0), 108, 1.55e12, 40e9),
    "l4": Card("NVIDIA L4", (8, 9), 58, 0.3e12, 24e9),
    "t4": Card("Tesla T4", (7, 5), 40, 0.32e12, 16e9),
}
