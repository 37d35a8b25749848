"""A published model's tokenizer, and how it joins a question and a context."""

from pathlib import Path
from typing import Any, NamedTuple

from qa_jax.data.hub import read_options

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
)


class PairTemplate(NamedTuple):
    """opening, question, separators_between separators, context, separator."""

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
    """`usual` is the class that Transformers takes for the model's family."""
    import tokenizers

    if (folder / "tokenizer.json").exists():
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    options = read_options(folder / "tokenizer_config.json")
    is_roberta = usual == "RobertaTokenizer"
    if (kind := (options.get("tokenizer_class") or usual).removesuffix("Fast")) != usual:
        raise ValueError(f"a {kind} needs a tokenizer.json")
    if read_options(folder / "added_tokens.json"):
        raise ValueError("its added tokens need a tokenizer.json")
    files = [
        folder / name for name in (("vocab.json", "merges.txt") if is_roberta else ["vocab.txt"])
    ]
    if missing := [file.name for file in files if not file.exists()]:
        raise ValueError(f"it has neither tokenizer.json nor {' and '.join(missing)}")
    if not is_roberta:
        return tokenizers.BertWordPieceTokenizer(
            str(files[0]),
            lowercase=options.get("do_lower_case", True),
            strip_accents=options.get("strip_accents"),
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        )
    vocabulary, merges = tokenizers.models.BPE.read_file(*map(str, files))
    if not merges:
        raise ValueError("its merges.txt lists no merge")
    tokenizer: Any = tokenizers.ByteLevelBPETokenizer(
        vocabulary, merges, add_prefix_space=options.get("add_prefix_space", False)
    )
    separator, opening = ((token, tokenizer.token_to_id(token)) for token in ("</s>", "<s>"))
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(separator, opening)
    return tokenizer
