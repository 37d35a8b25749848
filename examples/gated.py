"""The demo's data and schedule, with the reader in the file beside this one."""

from dataclasses import replace

from gated_reader import GatedConfig

from qa_jax.config import load_recipe

config = replace(load_recipe("demo"), model=GatedConfig(width=32, hidden=32))
