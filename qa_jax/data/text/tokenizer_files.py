"""A published model's tokenizer, and how it joins a question and a context."""

from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
from tokenizers import normalizers, pre_tokenizers

from qa_jax.data.hub import read_options

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spm.model",
)
_SAME_AS_BERT = ("DistilBertTokenizer", "ElectraTokenizer")


class PairTemplate(NamedTuple):
    """The marks of a pair: opening, question, so many separators, context, separator."""

    opening: int
    separator: int
    separators_between: int
    context_segment: int


def pair_template(tokenizer: Any) -> PairTemplate:
    tokenizer.no_padding()
    pair = tokenizer.encode("a", "a")
    marks = [id_ for id_, text in zip(pair.ids, pair.sequence_ids, strict=True) if text is None]
    if len(marks) < 3:
        raise ValueError("its tokenizer does not mark where a pair of texts starts, meets and ends")
    return PairTemplate(marks[0], marks[-1], len(marks) - 2, pair.type_ids[-1])


def read_tokenizer(folder: Path, usual: str) -> Any:
    """Read a tokenizer. `usual` is the class that Transformers takes for the model's family."""
    options = read_options(folder / "tokenizer_config.json")
    kind = (options.get("tokenizer_class") or usual).removesuffix("Fast")
    kind = "BertTokenizer" if kind in _SAME_AS_BERT else kind
    if (folder / "tokenizer.json").exists():
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        tokenizer = _from_vocabulary_files(folder, kind)
    _apply_options(tokenizer, kind, options)
    return tokenizer


def _apply_options(tokenizer: Any, kind: str, options: dict[str, Any]) -> None:
    """Build the steps that Transformers takes from tokenizer_config.json over tokenizer.json."""
    spaced = options.get("add_prefix_space", kind != "RobertaTokenizer")
    if kind == "BertTokenizer":
        tokenizer.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
            strip_accents=options.get("strip_accents"),
            lowercase=options.get("do_lower_case", True),
        )
    elif kind == "RobertaTokenizer":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=spaced)
    elif kind == "XLMRobertaTokenizer":
        spaces = pre_tokenizers.Metaspace(prepend_scheme="always" if spaced else "never")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), spaces]
        )
    elif kind == "DebertaV2Tokenizer":
        if options.get("do_lower_case"):
            steps = [normalizers.Lowercase(), tokenizer.normalizer or normalizers.NFC()]
            tokenizer.normalizer = normalizers.Sequence(steps)
        spaces = pre_tokenizers.Metaspace(prepend_scheme="always" if spaced else "first")
        marks = [pre_tokenizers.Punctuation()] if options.get("split_by_punct") else []
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*marks, spaces])


def _from_vocabulary_files(folder: Path, kind: str) -> Any:
    names = {
        "BertTokenizer": ["vocab.txt"],
        "RobertaTokenizer": ["vocab.json", "merges.txt"],
        "DebertaV2Tokenizer": ["spm.model"],
    }
    if kind not in names:
        raise ValueError(f"a {kind} needs a tokenizer.json")
    if missing := [name for name in names[kind] if not (folder / name).exists()]:
        raise ValueError(f"it has neither tokenizer.json nor {' and '.join(missing)}")
    if set(read_options(folder / "added_tokens.json")) - {"[MASK]"}:  # DeBERTa's, never in a text.
        raise ValueError("its added tokens need a tokenizer.json")
    files = [str(folder / name) for name in names[kind]]
    if kind == "BertTokenizer":
        return tokenizers.BertWordPieceTokenizer(*files)
    if kind == "DebertaV2Tokenizer":
        return _from_sentencepiece(folder / "spm.model")
    vocabulary, merges = tokenizers.models.BPE.read_file(*files)
    if not merges:
        raise ValueError("its merges.txt lists no merge")
    tokenizer: Any = tokenizers.ByteLevelBPETokenizer(vocabulary, merges)
    separator, opening = ((token, tokenizer.token_to_id(token)) for token in ("</s>", "<s>"))
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(separator, opening)
    return tokenizer


def _from_sentencepiece(path: Path) -> Any:
    try:
        from sentencepiece import sentencepiece_model_pb2
    except ImportError as error:
        raise ValueError("an spm.model needs: pip install sentencepiece") from error
    messages: Any = sentencepiece_model_pb2  # Protobuf makes its classes at import.
    model = messages.ModelProto.FromString(path.read_bytes())
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    tokenizer: Any = tokenizers.Tokenizer(
        tokenizers.models.Unigram(pieces, model.trainer_spec.unk_id)
    )
    table = model.normalizer_spec.precompiled_charsmap
    tokenizer.normalizer = normalizers.Precompiled(table) if table else None
    separator, opening = ((token, tokenizer.token_to_id(token)) for token in ("[SEP]", "[CLS]"))
    tokenizer.post_processor = tokenizers.processors.BertProcessing(separator, opening)
    return tokenizer
