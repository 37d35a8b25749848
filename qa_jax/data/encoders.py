"""Reading a published BERT or RoBERTa's configuration and tokenizer."""

from pathlib import Path
from typing import Any

from qa_jax.config import EncoderLayout, ModelConfig
from qa_jax.data.hub import model_folder, read_options
from qa_jax.data.subwords import Subwords
from qa_jax.data.tokenizer import WORDS, Tokenizer
from qa_jax.errors import UserError, first_line

_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
)
# The first of each is what Transformers assumes where config.json is silent.
_SUPPORTED = {
    "model_type": ("bert", "roberta"),
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute", None),
    "is_decoder": (False,),
}


def tokenizer_for(model: ModelConfig) -> Tokenizer:
    return read_encoder(model.pretrained) if model.pretrained else WORDS


def read_encoder(source: str) -> Subwords:
    folder = model_folder(source, _FILES)
    if not (options := read_options(folder / "config.json")):
        raise UserError(f"{source} is not a published model: it has no config.json")
    for key, values in _SUPPORTED.items():
        if options.get(key, values[0]) not in values:
            raise UserError(
                f"{source} has {key} {options[key]!r}; only BERT and RoBERTa encoders with "
                f"{' or '.join(repr(value) for value in values if value is not None)} can be read"
            )
    try:
        tokenizer = _read_tokenizer(folder, options.get("model_type") == "roberta")
    except Exception as error:  # The tokenizers library raises bare exceptions.
        raise UserError(f"cannot read the tokenizer of {source}: {first_line(error)}") from error
    try:
        return Subwords(tokenizer.to_str(), _layout(options, tokenizer))
    except KeyError as error:
        raise UserError(f"the config.json of {source} lacks {error}") from error
    except (ValueError, TypeError) as error:
        raise UserError(f"cannot use {source}: {first_line(error)}") from error


def _read_tokenizer(folder: Path, is_roberta: bool) -> Any:
    import tokenizers

    if (folder / "tokenizer.json").exists():
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    options = read_options(folder / "tokenizer_config.json")
    usual = "RobertaTokenizer" if is_roberta else "BertTokenizer"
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


def _layout(options: dict[str, Any], tokenizer: Any) -> EncoderLayout:
    def size(key: str) -> int:
        if type(value := ({"type_vocab_size": 2} | options)[key]) is not int or value < 1:
            raise ValueError(f"its {key} is {value!r}, not a whole number above 0")
        return value

    tokenizer.no_padding()
    pair = tokenizer.encode("a", "a")
    marks = [id_ for id_, text in zip(pair.ids, pair.sequence_ids, strict=True) if text is None]
    if len(marks) < 3:
        raise ValueError("its tokenizer does not mark where a pair of texts starts, meets and ends")
    if (tokens := tokenizer.get_vocab_size()) > size("vocab_size"):
        raise ValueError(f"its tokenizer has {tokens} tokens, its model {options['vocab_size']}")
    if size("hidden_size") % size("num_attention_heads"):
        raise ValueError("its hidden_size is not a multiple of its num_attention_heads")
    is_roberta = options.get("model_type") == "roberta"
    return EncoderLayout(
        tokens=size("vocab_size"),
        width=size("hidden_size"),
        layers=size("num_hidden_layers"),
        heads=size("num_attention_heads"),
        feed_forward=size("intermediate_size"),
        positions=size("max_position_embeddings"),
        first_position=options.get("pad_token_id", 1) + 1 if is_roberta else 0,
        segments=size("type_vocab_size"),
        context_segment=0 if is_roberta else min(pair.type_ids[-1], size("type_vocab_size") - 1),
        epsilon=float(options.get("layer_norm_eps", 1e-12)),
        opening=marks[0],
        separator=marks[-1],
        separators_between=len(marks) - 2,
    )
