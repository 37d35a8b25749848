from types import SimpleNamespace

import jax
import jax.numpy as jnp

from qa_jax.training import loop
from qa_jax.training.step import Metrics, Signals


def test_a_step_that_ends_before_it_is_read_is_given_its_own_time(monkeypatch):
    clock, seconds = SimpleNamespace(now=100.0), {}
    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    logs = SimpleNamespace(step=lambda step, _, taken, done: seconds.update({step: taken}))
    late = loop.LateMetrics(logs, SimpleNamespace(share=min), SimpleNamespace(clock=0.0))
    one = jax.block_until_ready(jnp.ones(()))
    for step, taken in {1: 5, 2: 2, 3: 3}.items():
        clock.now += taken
        late.add(step, Metrics(one, one, one, one, Signals(one, one, one), {}))
    late.read()
    assert seconds == {1: 5, 2: 2, 3: 3}
