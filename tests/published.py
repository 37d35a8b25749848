"""Tiny BERT and RoBERTa folders in the published form, with random weights."""

import json

import numpy as np
import safetensors.numpy
import tokenizers

from tests.samples import passages

WIDTH, FEED_FORWARD, LAYERS = 16, 24, 2
SCRIPTS = ["长城位于中国北方。", "تقع القاهرة على نهر النيل.", "กรุงเทพเป็นเมืองหลวงของไทย"]


def write_tokenizer(folder, family):
    """In the old form, without a tokenizer.json. Returns the number of tokens."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = [text for e in passages()[:60] for text in (e.context, e.question)]
    if family == "bert":
        words = sorted({word for text in texts for word in text.lower().split() if word.isalpha()})
        letters = "abcdefghijklmnopqrstuvwxyz0123456789"
        pieces = [*letters, *".,?[]<>/", *(f"##{letter}" for letter in letters), *words[::2]]
        tokens = dict.fromkeys(["[PAD]", "[UNK]", "[MASK]", "[CLS]", "[SEP]", *pieces])
        (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
        return len(tokens)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(texts, 500, special_tokens=marks, show_progress=False)
    tokenizer.save_model(str(folder))
    return tokenizer.get_vocab_size()


def model_options(family, tokens):
    return {
        "vocab_size": tokens,
        "hidden_size": WIDTH,
        "intermediate_size": FEED_FORWARD,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 2,
        "max_position_embeddings": 514,
        "type_vocab_size": 2 if family == "bert" else 1,
        "pad_token_id": 0 if family == "bert" else 1,
    }


def write_unigram_tokenizer(folder, family):
    """As a tokenizer.json for XLM-RoBERTa, and an spm.model for DeBERTa. Returns its size."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = [text for e in passages()[:60] for text in (e.context, e.question)] + SCRIPTS
    if family == "deberta-v2":
        import sentencepiece

        marks = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
        options = {f"{kind}_id": number for number, kind in enumerate(marks)}
        options |= {f"{kind}_piece": piece for kind, piece in marks.items()}
        with (folder / "spm.model").open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=file,
                vocab_size=180,
                minloglevel=2,
                **options,
            )
        return 181
    tokenizer = tokenizers.SentencePieceUnigramTokenizer()
    marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(texts, 200, False, marks, unk_token="<unk>")
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer.get_vocab_size()


def write_published(folder, family="bert", *, head=True, **changes):
    options = {"model_type": family, **model_options(family, write_tokenizer(folder, family))}
    (folder / "config.json").write_text(json.dumps(options | changes))
    shapes = {
        "embeddings.word_embeddings.weight": (options["vocab_size"], WIDTH),
        "embeddings.position_embeddings.weight": (514, WIDTH),
        "embeddings.token_type_embeddings.weight": (options["type_vocab_size"], WIDTH),
    }
    layers = {"embeddings.LayerNorm": (WIDTH,)}
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            layers[f"{at}.attention.{name}"] = (WIDTH, WIDTH)
        layers[f"{at}.attention.output.LayerNorm"] = layers[f"{at}.output.LayerNorm"] = (WIDTH,)
        layers[f"{at}.intermediate.dense"] = (FEED_FORWARD, WIDTH)
        layers[f"{at}.output.dense"] = (WIDTH, FEED_FORWARD)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes = {f"{family}.{name}": shape for name, shape in shapes.items()}
    if head:
        shapes |= {"qa_outputs.weight": (2, WIDTH), "qa_outputs.bias": (2,)}
    rng = np.random.default_rng(0)
    weights = {
        name: np.float32(0.2 * rng.normal(size=shape) + name.endswith("Norm.weight"))
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def change_weights(folder, change):
    """`change` takes a name and an array, and gives new ones."""
    weights = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    changed = dict(change(name, array) for name, array in weights.items())
    safetensors.numpy.save_file(changed, folder / "model.safetensors")


def write_with_slot(folder, sign):
    """A model whose no-answer slot always wins, or with a negative sign always loses."""

    def change(name, array):
        if name.endswith("position_embeddings.weight"):
            array[0, 0] = 100
        elif name == "qa_outputs.weight":
            array[:, 0] = 5 * sign
        return name, array

    change_weights(write_published(folder), change)
    return folder
