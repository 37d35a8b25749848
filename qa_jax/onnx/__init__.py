"""A reader's JAX function as an ONNX graph, so that no model is written twice."""
