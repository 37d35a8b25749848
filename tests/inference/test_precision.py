"""Answering with bfloat16 products, which the narrowest kernels imitate on any processor."""

import numpy as np

from qa_jax import Reader
from qa_jax.data.sources.examples import Example
from qa_jax.inference.member import Member
from qa_jax.ops import hardware
from qa_jax.storage.loading import load_saved
from tests.inference.test_reader import FACTS, OTHERS
from tests.published import write_published

# Enough of about one length to share a batch, and one of several windows.
TEXTS = [*(FACTS + " It is so." * n for n in range(12)), " ".join([OTHERS] * 9 + [FACTS])]
EXAMPLES = [Example("", "When was Dorfiju born?", text) for text in TEXTS]


def logits(reader, precision, examples, monkeypatch):
    cpu = hardware.Hardware(lanes=4, has_bfloat16_products=True)
    monkeypatch.setattr(hardware, "present_hardware", lambda: cpu)
    member = Member(load_saved(str(reader)), {"train.precision": precision})
    return np.concatenate(list(member.predictor.logits(member.features(examples))), axis=1)


def test_an_encoder_in_mixed_precision_differs_only_by_rounding(tmp_path, monkeypatch):
    reader = write_published(tmp_path / "encoder")
    exact, rounded = (logits(reader, name, EXAMPLES, monkeypatch) for name in ("auto", "mixed"))
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 2**-6
    alone = logits(reader, "mixed", EXAMPLES[:1], monkeypatch)
    np.testing.assert_allclose(alone, rounded[:, : alone.shape[1]], atol=1e-5)


def test_an_export_keeps_mixed_precision(tmp_path):
    reader = Reader.load(write_published(tmp_path / "encoder"), ["train.precision=mixed"])
    reader.export(tmp_path / "first")
    Reader.load(tmp_path / "first").export(tmp_path / "second")
    assert load_saved(str(tmp_path / "second")).config.train.precision == "mixed"


def test_other_readers_answer_in_float32(demo_run, monkeypatch):
    found = (logits(demo_run, name, EXAMPLES[:1], monkeypatch) for name in ("auto", "mixed"))
    np.testing.assert_array_equal(*found)
