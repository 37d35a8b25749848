"""A stand-in for a reader, whose answers and their probabilities are written in the text."""

import math
import re
from types import SimpleNamespace

import numpy as np

from qa_jax.documents.extraction import cells, table
from qa_jax.inference.answers import Candidates


class StandIn:
    """Answers "Total" from "Total is 5 at 0.9.", with that probability."""

    threshold, name, fields, subject = 0.8, "one", (), None

    def __init__(self):
        self.read, self.patience = [], math.inf

    @classmethod
    def installed(cls, monkeypatch):
        monkeypatch.setattr(cells, "candidates", cls.candidates)
        monkeypatch.setattr(cells, "_identify", lambda reader: reader.name)
        monkeypatch.setattr(table, "saved_readers", lambda reader: [reader])
        return cls()

    def candidates(self, pairs):
        if pairs and len(self.read) >= self.patience:
            raise KeyboardInterrupt
        self.read += pairs
        return (self.offer(self.subject or question, text) for question, text in pairs)

    @staticmethod
    def offer(subject, text):
        offsets = np.array([word.span() for word in re.finditer(r"\S+", text)])
        odds = np.full((len(offsets), 10), -np.inf)
        for found in re.finditer(rf"{subject} is (.*?) at (0\.\d+)\.", text):
            first, last = offsets[:, 1].searchsorted([found.start(1) + 1, found.end(1)])
            odds[first, last - first] = math.log(float(found[2]) / (1 - float(found[2])))
        if odds.max() == -np.inf:
            odds[0, 0] = math.log(0.01 / 0.99)
        corpus = SimpleNamespace(
            examples=[SimpleNamespace(context=text)],
            context_offsets=lambda _: offsets,
            characters=lambda _, first, last: (int(offsets[first, 0]), int(offsets[last, 1])),
        )
        return Candidates(corpus, 0, odds)
