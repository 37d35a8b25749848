"""Pretrained word vectors, and the vocabulary that a reader knows."""
