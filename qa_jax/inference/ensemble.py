"""Several readers as one: each span's log-odds are the mean of theirs."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from qa_jax.data.text.corpus import covering_tokens
from qa_jax.inference.answers import Candidates

_NEARLY_CERTAIN = 1e-6


def combine(views: Sequence[Candidates]) -> Candidates:
    """Of one question and context. The first reader's tokens decide where spans may lie."""
    lead, *others = views
    if not others:
        return lead
    aligned = [lead, *(_in_tokens_of(lead, view) for view in others)]
    slots = [view.slots for view in aligned if view.slots is not None]
    return dataclasses.replace(
        lead,
        odds=np.mean([view.odds for view in aligned], 0),
        slots=np.mean(slots, 0) if slots else None,
    )


def shared_threshold(thresholds: Sequence[float]) -> float:
    """Their mean as log-odds, which is how the readers' spans are combined."""
    if len(set(thresholds)) == 1:
        return thresholds[0]
    levels = np.clip(thresholds, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)
    return float(1 / (1 + np.exp(np.log(1 / levels - 1).mean())))


def _in_tokens_of(lead: Candidates, view: Candidates) -> Candidates:
    """For each span of `lead`, the log-odds of the shortest span of `view` that covers it."""
    ours, theirs = (c.corpus.context_offsets(c.example) for c in (lead, view))
    if not view.odds.size:
        return dataclasses.replace(lead, odds=np.full_like(lead.odds, -np.inf))
    firsts = lasts = np.arange(len(ours))
    if not np.array_equal(ours, theirs):
        firsts, lasts = covering_tokens(theirs, ours[:, 0], ours[:, 1])
    ends = np.arange(len(ours))[:, None] + np.arange(lead.odds.shape[1])
    extra = (lasts.take(ends, mode="clip") - firsts[:, None]).clip(min=0)
    within = extra < view.odds.shape[1]
    odds = np.where(within, view.odds[firsts[:, None], extra * within], -np.inf)
    slots = None if view.slots is None else view.slots[firsts]
    return dataclasses.replace(lead, odds=odds, slots=slots)
