from gated_reader import GatedConfig

from qa_jax.config import Config
from qa_jax.testing import ReaderContract


class TestGated(ReaderContract):
    config = Config(model=GatedConfig(width=16, hidden=16))
