"""From a recipe to a finished run: start or resume it, and train each of its stages in turn."""

import contextlib
import logging
from pathlib import Path

import jax

from qa_jax.config import Config
from qa_jax.config.values import Changes
from qa_jax.models.pure import PureReader, Weights
from qa_jax.ops.hardware import present_hardware
from qa_jax.storage.checkpoints import Arrays, Progress
from qa_jax.storage.run import Run
from qa_jax.training import devices, resuming, starting
from qa_jax.training.assembly import build_loop
from qa_jax.training.budget import Stopwatch
from qa_jax.training.interrupts import InterruptedRunError
from qa_jax.training.introducing import advise_on_a_cpu, introduce
from qa_jax.training.logs import Watcher, format_scores
from qa_jax.training.state import TrainState, from_arrays, initial_state, state_shapes

log = logging.getLogger(__name__)


def run_training(
    recipe: Config, changes: Changes, workdir: str | Path, name: str, watcher: Watcher
) -> None:
    """Train `recipe` with its `changes` in `workdir`, resuming any run that is there."""
    watch, run, hardware = Stopwatch(), Run(workdir), present_hardware()
    if had_started := run.has_started():
        config, base = resuming.resumed_settings(run, recipe, changes), None
    else:
        config, base = starting.new_settings(recipe, changes)
    introduce(hardware, config.train)
    watcher = watcher._replace(on_forecast=advise_on_a_cpu(recipe, hardware))

    with run.claimed() if devices.is_lead_host() else contextlib.nullcontext():
        if run.has_started():
            if not had_started:  # Another trainer got there first.
                config = resuming.resumed_settings(run, recipe, changes)
            progress, weights, training = run.checkpoints.restore_newest()
            if progress.ends_a_run_of(len(config.by_stage())):
                resuming.require_finished_on_this_data(run, config)
                log.info("%s is finished, at step %d: nothing to do", run.folder, progress.step)
                return
            log.info("Resuming from step %d", progress.step)
        else:
            weights = starting.start_run(run, recipe, config, base, name)
            progress, training = Progress(), {}
        devices.wait_for_hosts("the run is on disk")

        while not progress.ends_a_run_of(len(config.by_stage())):
            if progress.finished:  # The next stage takes its weights, and nothing else.
                progress, training = progress.at_next_stage(), {}
            if config.stages:
                stages = list(config.stages)
                log.info(
                    "Stage %d of %d: %s", progress.stage + 1, len(stages), stages[progress.stage]
                )
            corpus = resuming.unchanged_training_data(run, config, progress.stage)
            if devices.is_lead_host():
                run.checkpoints.tidy(progress.step)
            stage = config.by_stage()[progress.stage]
            state = devices.replicate(_state(run, stage, weights, training))
            loop = build_loop(run, stage, corpus, state, progress, hardware)
            late_signal = int(devices.from_every_host(loop(state, progress, watcher, watch)).max())
            watch = Stopwatch()
            # From the disk, so that a stage starts the same whether or not the run was stopped.
            progress, weights, training = run.checkpoints.restore_newest()
            if late_signal and not progress.ends_a_run_of(len(config.by_stage())):
                raise InterruptedRunError(late_signal, progress.step)
        best = run.checkpoints.ranked()[0]
        log.info("Best: step %d  %s", best.step, format_scores(best.scores or {}))


def _state(run: Run, config: Config, weights: Weights, training: Arrays) -> TrainState:
    """With a fresh optimiser, unless `training` has the rest of a checkpoint."""
    reader = PureReader(config, run.vocabulary().table)
    if training:
        return from_arrays(weights, training, state_shapes(reader, config))
    return jax.jit(lambda weights: initial_state(reader, weights, config))(weights)
