"""Several readers as one: each span's log-odds are the mean of theirs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from qa_jax.data.text.corpus import covering_tokens
from qa_jax.inference.answers import Candidates

_NEARLY_CERTAIN = 1e-6


def combine(views: Sequence[Candidates]) -> Candidates:
    """Of one question and context. The first reader's tokens decide where spans may lie."""
    lead, *others = views
    if not others:
        return lead
    odds = lead.odds + sum(_odds_for(lead, view) for view in others)
    return dataclasses.replace(lead, odds=odds / len(views))


def shared_threshold(thresholds: Sequence[float]) -> float:
    """Their mean as log-odds, which is how the readers' spans are combined."""
    if len(set(thresholds)) == 1:
        return thresholds[0]
    levels = np.clip(thresholds, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)
    return float(1 / (1 + np.exp(np.log(1 / levels - 1).mean())))


def _odds_for(lead: Candidates, view: Candidates) -> Float[np.ndarray, "token length"]:
    """For each span of `lead`, the log-odds of the shortest span of `view` that covers it."""
    ours, theirs = (c.corpus.context_offsets(c.example) for c in (lead, view))
    if not view.odds.size:
        return np.full_like(lead.odds, -np.inf)
    firsts = lasts = np.arange(len(ours))
    if not np.array_equal(ours, theirs):
        firsts, lasts = covering_tokens(theirs, ours[:, 0], ours[:, 1])
    ends = np.arange(len(ours))[:, None] + np.arange(lead.odds.shape[1])
    extra = (lasts.take(ends, mode="clip") - firsts[:, None]).clip(min=0)
    within = extra < view.odds.shape[1]
    return np.where(within, view.odds[firsts[:, None], extra * within], -np.inf)
