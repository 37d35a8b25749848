"""The way from logits to spans, answers and scores."""
