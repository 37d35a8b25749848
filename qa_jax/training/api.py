"""The entry to training, which starts or resumes a run, and trains each of its stages in turn."""

import contextlib
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from qa_jax.config import Config, load_recipe
from qa_jax.config.recipes import shipped_recipes
from qa_jax.config.values import Changes, Overrides, parse_overrides
from qa_jax.data.sources.names import as_source
from qa_jax.errors import UserError
from qa_jax.inference.reader import Reader
from qa_jax.ops.hardware import present_hardware
from qa_jax.runtime import set_xla_flags
from qa_jax.storage.checkpoints import Checkpoint, Progress
from qa_jax.storage.run import Run
from qa_jax.training import devices, hooks, run_setup
from qa_jax.training.budget import InterruptedRunError
from qa_jax.training.hooks import Callback
from qa_jax.training.trainer import Trainer

log = logging.getLogger(__name__)


def train(
    config: Config | str | Path,
    workdir: str | Path | None = None,
    *,
    overrides: Overrides = (),
    train_data: str | Path | Iterable[Mapping[str, Any]] | None = None,
    dev_data: str | Path | Iterable[Mapping[str, Any]] | None = None,
    on_score: Callback | None = None,
    progress: bool = True,
    on_metrics: Callback | None = None,
) -> Reader:
    """Train a config or a recipe in `workdir`, resuming any run there, and return its best reader.

    `train_data` and `dev_data` are a source or rows, in place of `data.train` and `data.dev`.
    `on_score` is called with the step and the scores, once each scored checkpoint is saved.
    `on_metrics` is called with each entry of the log, under names such as "train/loss".
    """
    if isinstance(config, str | os.PathLike):
        recipe, name = load_recipe(config), Path(config).stem
    elif isinstance(config, Config):
        recipe, name = config, config.origin.name if config.origin else "custom"
    else:
        raise UserError(f"train takes a Config(model=...) or a recipe's name; got {config!r}")
    changes = parse_overrides(overrides)
    if train_data is not None:
        is_taught = changes.get("train.teacher", recipe.train.teacher)
        changes["data.train"] = as_source(train_data, labelled="if given" if is_taught else True)
    if dev_data is not None:
        changes["data.dev"] = as_source(dev_data)
    set_xla_flags()
    folder = Path("runs", name) if workdir is None else Path(workdir)
    run_training(recipe, changes, folder, name, progress, on_score, on_metrics)
    return Reader.load(folder)


def run_training(
    recipe: Config,
    changes: Changes,
    workdir: str | Path,
    name: str,
    wants_bar: bool | None = None,  # None for one on a terminal, and plain lines elsewhere.
    on_score: Callback | None = None,
    on_metrics: Callback | None = None,
) -> None:
    """Train `recipe` with its `changes` in `workdir`, resuming any run that is there."""
    run = Run(workdir)
    saving = hooks.Saving(run)  # Its clock counts the preparing of data too.
    if had_started := run.has_started():
        config, base = run_setup.resumed_settings(run, recipe, changes), None
    else:
        config, base = run_setup.new_settings(recipe, changes)
    devices.log_devices(present_hardware(), config.train)
    advice, stages = _advise_on_a_cpu(recipe), len(config.by_stage())

    with run.claimed() if devices.is_lead_host() else contextlib.nullcontext():
        if run.has_started():
            if not had_started:  # Another trainer got there first.
                config = run_setup.resumed_settings(run, recipe, changes)
            at = run.checkpoints.restore_newest()
            if at.progress.ends_a_run_of(stages):
                run_setup.require_finished_on_this_data(run, config)
                log.info("%s is finished, at step %d: nothing to do", run.folder, at.progress.step)
                return
            log.info("Resuming from step %d", at.progress.step)
        else:
            config, weights = run_setup.start_run(run, recipe, config, base, name)
            at = Checkpoint(Progress(), weights, {})
            del base, weights
        devices.from_every_host(0)  # The others wait here until host 0 has written the run.

        while True:
            if at.progress.finished:  # The next stage takes its weights, and nothing else.
                at = Checkpoint(at.progress.at_next_stage(), at.average, {})
            if config.stages:
                stage = at.progress.stage
                log.info("Stage %d of %d: %s", stage + 1, stages, list(config.stages)[stage])
            trainer, called = Trainer(run, config, at), []
            del at  # The trainer has its own copy, which may take gigabytes.
            if devices.is_lead_host():
                run.checkpoints.tidy(trainer.progress.step)
                # Scores are made, then logged, then saved, and only then handed to the user.
                called = [
                    *([hooks.Profiling()] if trainer.config.train.profile else []),
                    hooks.Forecast(advice),
                    hooks.Scoring(trainer.done),
                    hooks.Logging(trainer, wants_bar, on_metrics),
                    saving,
                    *([hooks.ScoreCallback(on_score)] if on_score else []),
                ]
            late_signal = int(devices.from_every_host(trainer.fit(called)).max())
            if trainer.progress.ends_a_run_of(stages):
                break
            del trainer  # Its state would share the device with the next stage's.
            # From the disk, so that a stage starts the same whether or not the run was stopped.
            at, saving = run.checkpoints.restore_newest(), hooks.Saving(run)
            if late_signal:
                raise InterruptedRunError(late_signal, at.progress.step)
        best = run.checkpoints.ranked()[0]
        log.info("Best: step %d  %s", best.step, hooks.format_scores(best.scores or {}))


def _advise_on_a_cpu(recipe: Config) -> str:
    """Where a recipe for a GPU meets a CPU, name those made for one, before any download."""
    stem = recipe.origin.path.removesuffix(".py") if recipe.origin else None
    quicker = [name for name in (f"{stem}_cpu", f"{stem}_small") if name in shipped_recipes()]
    if not (present_hardware().is_cpu and quicker):
        return ""
    advice = f"{' or '.join(f'--config {name}' for name in quicker)} is quicker on a CPU"
    log.warning("The recipe %s was made for a GPU, and this run has none; %s", stem, advice)
    return advice
