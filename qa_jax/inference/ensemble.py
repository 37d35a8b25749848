"""Several readers as one: each span's log-odds are the mean of theirs."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from qa_jax.config.resolve import for_inference
from qa_jax.data.text.corpus import covering_tokens
from qa_jax.inference.answers import Candidates
from qa_jax.storage.saved import NEVER_ABSTAIN, SavedReader

_NEARLY_CERTAIN = 1e-6


def with_one_answer_limit(readers: Sequence[SavedReader]) -> list[SavedReader]:
    """Give each reader the longest limit, and overlap to hold it, or one would cut every answer."""
    longest = max(one.config.data.max_answer for one in readers)
    return [
        dataclasses.replace(one, config=for_inference(one.config, {"data.max_answer": longest}))
        if one.config.data.max_answer < longest
        else one
        for one in readers
    ]


def combine(views: Sequence[Candidates], thresholds: Sequence[float]) -> Candidates:
    """Join the readers' views of one question and context, in the first reader's tokens.

    All of them rank the spans. Those that ever abstain say alone how likely the best one is.
    """
    lead, *others = views
    if not others:
        return lead
    aligned = [lead, *(_in_tokens_of(lead, view) for view in others)]
    judges = list(itertools.compress(aligned, _judging(thresholds)))
    odds = np.mean([view.odds for view in aligned], 0)
    if len(judges) < len(aligned) and (best := odds.max(initial=-np.inf)) > -np.inf:
        odds += np.mean([view.odds for view in judges], 0).max() - best
    slots = [view.slots for view in judges if view.slots is not None]
    return dataclasses.replace(lead, odds=odds, slots=np.mean(slots, 0) if slots else None)


def shared_threshold(thresholds: Sequence[float]) -> float:
    """Average the thresholds of the readers that ever abstain, as log-odds, as their spans are."""
    thresholds = list(itertools.compress(thresholds, _judging(thresholds)))
    if len(set(thresholds)) == 1:
        return thresholds[0]
    levels = np.clip(thresholds, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)
    return float(1 / (1 + np.exp(np.log(1 / levels - 1).mean())))


def _judging(thresholds: Sequence[float]) -> list[bool]:
    """Mark the readers that ever abstain, or all of them if none does."""
    return [level < NEVER_ABSTAIN or min(thresholds) == NEVER_ABSTAIN for level in thresholds]


def _in_tokens_of(lead: Candidates, view: Candidates) -> Candidates:
    """Give each span of `lead` the log-odds of the shortest span of `view` that covers it."""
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
