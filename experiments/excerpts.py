"""Give each question of a SQuAD-format file a few sentences in place of its whole paragraph.

A step on excerpts costs about half of one on paragraphs, and teaches a new reader nearly as much.
An answerable question keeps the sentences around its answer. An unanswerable one keeps those
around the sentence that shares most words with it, which is the one likeliest to mislead.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import spacy
from spacy.tokens import Doc, Span


def longest_runs(sentences: list[Span], limit: int) -> list[Span]:
    """Each run of whole sentences that has at most `limit` tokens and cannot be extended."""
    runs: list[Span] = []
    for index, first in enumerate(sentences):
        ends = [last.end for last in sentences[index:] if last.end - first.start <= limit]
        if ends and (not runs or ends[-1] > runs[-1].end):
            runs.append(first.doc[first.start : ends[-1]])
    return runs


def key_characters(question: dict[str, Any], sentences: list[Span]) -> tuple[int, int]:
    """The range of the paragraph that a question's excerpt must hold."""
    if question["answers"]:
        answer = question["answers"][0]
        return answer["answer_start"], answer["answer_start"] + len(answer["text"])
    asked = set(question["question"].lower().rstrip("? ").split())
    likeliest = max(sentences, key=lambda s: len(asked & {t.lower_ for t in s if not t.is_stop}))
    return likeliest.start_char, likeliest.end_char


def excerpts_of(
    paragraph: Doc, questions: list[dict[str, Any]], limit: int, chance: random.Random
) -> list[dict[str, Any]]:
    """SQuAD paragraphs. A question whose sentence is longer than `limit` is left out."""
    sentences = list(paragraph.sents)
    runs = longest_runs(sentences, limit)
    questions_by_text = defaultdict(list)
    for question in questions:
        start, end = key_characters(question, sentences)
        if holding := [run for run in runs if run.start_char <= start and end <= run.end_char]:
            run = chance.choice(holding)
            answers = [
                {**answer, "answer_start": answer["answer_start"] - run.start_char}
                for answer in question["answers"][:1]
            ]
            questions_by_text[run.text].append(
                {"id": question["id"], "question": question["question"], "answers": answers}
            )
    return [{"context": text, "qas": qas} for text, qas in questions_by_text.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--tokens", type=int, default=79, help="the most that an excerpt may have")
    options = parser.parse_args()
    english = spacy.blank("en")
    english.add_pipe("sentencizer")
    chance = random.Random(0)
    excerpts = [
        excerpt
        for article in json.loads(options.file.read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for excerpt in excerpts_of(
            english(paragraph["context"]), paragraph["qas"], options.tokens, chance
        )
    ]
    options.out.write_text(json.dumps({"data": [{"paragraphs": excerpts}]}))
    print(f"Wrote {sum(len(excerpt['qas']) for excerpt in excerpts):,} questions.")


if __name__ == "__main__":
    main()
