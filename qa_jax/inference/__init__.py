"""Logits to spans to answers to scores."""
