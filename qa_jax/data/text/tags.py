"""Part-of-speech tags from NLTK and entity labels from spaCy, one small number a token."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import UInt8

from qa_jax.data.batching.batch import TAG_BITS
from qa_jax.data.progress import progress_bar
from qa_jax.data.spacy_models import load_spacy_model
from qa_jax.data.text.corpus import Corpus
from qa_jax.errors import UserError

_PENN_TREEBANK = """# $ '' ( ) , . : CC CD DT EX FW IN JJ JJR JJS LS MD NN NNP NNPS NNS PDT POS PRP
PRP$ RB RBR RBS RP SYM TO UH VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB ``"""
POS_TAGS = ("", *_PENN_TREEBANK.split())  # 0 is padding, or no tag.

_NLTK_TAGGER = "averaged_perceptron_tagger_eng"
_POS_NUMBERS = {tag: number for number, tag in enumerate(POS_TAGS)}
_TEXTS_PER_JOB = 1000
_LONGEST_PASSAGE = 2000  # Tokens tagged at once, which bounds spaCy's memory.
_WORTH_PROCESSES = 200_000  # Fewer tokens are done before worker processes have started.


def tag_corpus(corpus: Corpus, kind: str, ner_model: str) -> UInt8[np.ndarray, "token"]:
    """Give every token its "pos" or "ner" tag, read in its sentence, on all cores."""
    from joblib import Parallel, delayed
    from joblib.externals.loky import get_reusable_executor

    tag = pos_tags if kind == "pos" else functools.partial(entity_tags, model=ner_model)
    tag([])  # Fetches the tagger, or refuses, once and before any worker starts.
    workers = -1 if len(corpus.tokens) > _WORTH_PROCESSES else 1
    jobs = (delayed(tag)(texts) for texts in _chunks(corpus.texts(), _TEXTS_PER_JOB))
    tags: list[int] = []
    with progress_bar(None, f"Tagging {kind}", total=len(corpus.tokens), unit=" tokens") as bar:
        for done in Parallel(workers, return_as="generator")(jobs):
            tags += done
            bar.update(len(done))
    if workers != 1:
        get_reusable_executor(reuse=True).shutdown()  # Or they would hold their taggers in memory.
    return np.array(tags, np.uint8)


def pos_tags(texts: list[list[str]]) -> list[int]:
    tagger = _pos_tagger()
    return [
        _POS_NUMBERS.get(tag, 0)
        for words in texts
        for sentence in _sentences(words)
        for _, tag in tagger.tag(sentence)
    ]


def entity_tags(texts: list[list[str]], model: str) -> list[int]:
    from spacy.tokens import Doc

    pipeline, numbers = _entity_tagger(model)
    passages = (part for words in texts for part in _chunks(words, _LONGEST_PASSAGE))
    tagged = pipeline.pipe((Doc(pipeline.vocab, words) for words in passages), batch_size=128)
    return [numbers.get(token.ent_type_, 0) for document in tagged for token in document]


def _sentences(words: list[str]) -> Iterator[list[str]]:
    start = 0
    for stop, word in enumerate(words, 1):
        if word in (".", "?", "!") or stop == len(words):
            yield words[start:stop]
            start = stop


def _chunks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    iterator = iter(items)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


@functools.cache
def _pos_tagger() -> Any:
    import nltk

    try:
        return nltk.tag.PerceptronTagger()
    except LookupError as error:
        raise UserError(
            f"embedding.pos needs NLTK's tagger: python -m nltk.downloader {_NLTK_TAGGER}"
        ) from error


@functools.cache
def _entity_tagger(model: str) -> tuple[Any, dict[str, int]]:
    """Load a pipeline with only what finds entities running, and number its labels from 1."""
    from thinc.api import NumpyOps

    pipeline = load_spacy_model(model, "data.ner_model")
    finders = [
        name for name in pipeline.pipe_names if "doc.ents" in pipeline.get_pipe_meta(name).assigns
    ]
    labels = sorted({label for name in finders for label in pipeline.get_pipe(name).labels})
    if not 0 < len(labels) < 2 ** TAG_BITS["ner"]:
        raise UserError(f"data.ner_model needs 1 to 31 entity labels; {model} has {len(labels)}")
    feeders = [
        name
        for name, component in pipeline.pipeline
        if set(getattr(component, "listening_components", ())) & set(finders)
    ]
    pipeline.select_pipes(enable=finders + feeders)
    for _, component in pipeline.pipeline:
        for layer in component.model.walk() if hasattr(component, "model") else ():
            layer.ops = NumpyOps(use_blis=False)  # NumPy multiplies sooner than spaCy's BLIS.
    return pipeline, {label: number for number, label in enumerate(labels, 1)}
