"""The material for a student: passages, people's questions, and a part that is kept aside."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.formats import has_questions
from qa_jax.data.sources.names import read_source
from qa_jax.documents.index import Index, is_index
from qa_jax.errors import UserError

_ASIDE = 0.1
# These are documents even if they open with the word "Questions".
_PROSE = ".docx .eml .htm .html .markdown .md .pdf .pptx .rst .text .txt".split()  # noqa: SIM905


@dataclass(frozen=True)
class Material:
    passages: list[str]
    files: list[list[Example]]  # Each file's questions, with labels or without.

    @classmethod
    def of(cls, sources: Sequence[Path], encoding: str | None) -> "Material":
        """Read the sources. A question with no context is asked of the passage found for it."""
        asking = [
            source
            for source in sources
            if source.is_file() and source.suffix.lower() not in _PROSE and has_questions(source)
        ]
        others = [source for source in sources if source not in asking]
        stored = [[source] for source in others if is_index(source)]
        documents = [source for source in others if not is_index(source)]
        indexes = [Index.of(group, encoding) for group in (*stored, documents) if group]
        files = [
            _with_contexts(
                read_source(str(path), labelled="if given", needs_context=False), indexes
            )
            for path in asking
        ]
        texts = [passage.context for index in indexes for passage in index.passages()]
        texts += [example.context for examples in files for example in examples]
        passages = [text for text in dict.fromkeys(texts) if text.strip()]
        if len(passages) < 2:
            raise UserError("distilling needs at least two passages, so that one can be kept aside")
        return cls(passages, files)

    def split(self, most_aside: int) -> tuple["Material", "Material"]:
        """Split the passages to train on from those to keep aside, each with their questions."""
        count = max(1, min(most_aside, round(_ASIDE * len(self.passages))))
        aside = set(random.Random(0).sample(self.passages, count))

        def part(*, is_aside: bool) -> Material:
            files = ([e for e in file if (e.context in aside) == is_aside] for file in self.files)
            passages = [text for text in self.passages if (text in aside) == is_aside]
            return Material(passages, list(filter(None, files)))

        return part(is_aside=False), part(is_aside=True)

    def questions_by_passage(self) -> dict[str, list[str]]:
        """List people's questions on each passage, except those known to be unanswerable."""
        asked: dict[str, list[str]] = {}
        for example in (example for file in self.files for example in file):
            own = asked.setdefault(example.context, [])
            if example.answers or not example.is_labelled:
                own.append(example.question)
        return asked


def _with_contexts(examples: list[Example], indexes: Sequence[Index]) -> list[Example]:
    if not indexes and not all(example.context for example in examples):
        raise UserError("some questions have no context; also give the documents that they are on")
    placed = [example for example in examples if example.context]
    for example in (example for example in examples if not example.context):
        found = (passage for index in indexes for passage in index.search(example.question, 1))
        # Its label, if it has one, may not be of this passage.
        placed += [
            Example(f"{example.id}-{number}", example.question, passage.context, is_labelled=False)
            for number, passage in enumerate(found)
        ]
    return placed
