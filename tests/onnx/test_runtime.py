"""How ONNX Runtime is started."""

import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from qa_jax.onnx import runtime
from qa_jax.onnx.readers import rewrite_in_8_bits
from tests.samples import ROOT

STUB = "import os; raise SystemExit(f'Telemetry: {os.environ.get(\"ORT_DISABLE_TELEMETRY\")}')"
ANSWERING = "from qa_jax.inference.onnx_engine import OnnxEngine; OnnxEngine('model.onnx', None)"
QUANTISING = """
import onnx, pathlib, sys
from qa_jax.onnx.readers import rewrite_in_8_bits
rewrite_in_8_bits(onnx.load(sys.argv[1]), pathlib.Path(sys.argv[1]))
"""
SUMMING = """
import sys, numpy
from qa_jax.onnx.runtime import import_onnx_runtime, open_session
runtime = import_onnx_runtime()
(options := runtime.SessionOptions()).intra_op_num_threads = 1
for session in runtime.InferenceSession(sys.argv[1], options), open_session(sys.argv[1], 1):
    print(session.run(None, {"x": numpy.ones((4, 128), "f")})[0].mean())
"""


@pytest.fixture
def graph(tmp_path):
    """It multiplies by a matrix of ones, so that in 8 bits every factor is the largest."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        "sums (float[4, 128] x) => (float[4, 128] y) { y = MatMul(x, ones) }"
    )
    model.graph.node[0].name = "product"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((128, 128), "f"), "ones"))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def use_its_matrix_twice(graph):
    model = onnx.load(graph)
    model.graph.node[0].output[0] = "once"
    model.graph.node.append(onnx.helper.make_node("MatMul", ["once", "ones"], ["y"], "again"))
    onnx.save(model, graph)
    return model


def test_a_matrix_that_is_used_twice_is_exact_in_8_bits_without_vnni(graph, monkeypatch, caplog):
    monkeypatch.setattr(runtime, "_saturates", lambda: True)
    rewrite_in_8_bits(use_its_matrix_twice(graph), graph)
    (sums,) = runtime.open_session(graph, 1).run(None, {"x": np.ones((4, 128), "f")})
    np.testing.assert_allclose(sums, 128 * 128, rtol=1e-5)
    assert not caplog.records


@pytest.mark.parametrize("saturates", [False, True])
def test_an_earlier_releases_graph_with_a_shared_matrix_opens(saturates, graph, monkeypatch):
    monkeypatch.setattr(runtime, "_saturates", lambda: saturates)
    use_its_matrix_twice(graph)
    runtime.import_onnx_runtime()
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(graph, graph.with_name("old.onnx"), per_channel=True)
    session = runtime.open_session(graph.with_name("old.onnx"), 1)
    (sums,) = session.run(None, {"x": np.eye(4, 128, dtype="f")})
    assert (sums > 0).all()


def test_weights_are_converted_only_where_the_quick_product_is_wrong(graph):
    rewrite_in_8_bits(onnx.load(graph), graph)
    plain = runtime.import_onnx_runtime().InferenceSession(graph)
    is_wrong = plain.run(None, {"x": np.ones((4, 128), "f")})[0].mean() < 100
    options = runtime.open_session(graph, 1).get_session_options()
    assert options.get_session_config_entry("session.x64quantprecision") == str(int(is_wrong))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "chosen"),
    [(ANSWERING, None), (ANSWERING, "0"), (QUANTISING, None)],
    ids=["answering", "chosen", "quantising"],
)
def test_telemetry_is_off_before_the_import_unless_the_user_has_chosen(script, chosen, graph):
    graph.with_name("onnxruntime.py").write_text(STUB)
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    environment |= {"ORT_DISABLE_TELEMETRY": chosen} if chosen else {}
    environment["PYTHONPATH"] = os.pathsep.join([str(graph.parent), str(ROOT)])
    command = [sys.executable, "-c", script, graph]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.stderr.splitlines()[-1] == f"Telemetry: {chosen or 1}"


@pytest.mark.slow
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("valgrind"),
    reason="Valgrind stands in for an x86 processor without VNNI",
)
def test_eight_bit_products_do_not_saturate_without_vnni(graph):
    rewrite_in_8_bits(onnx.load(graph), graph)
    command = ["valgrind", "--quiet", "--tool=none", sys.executable, "-c", SUMMING, graph]
    unguarded, ours = map(float, subprocess.check_output(command, cwd=ROOT).split())
    assert unguarded < 100
    assert ours == pytest.approx(128)
