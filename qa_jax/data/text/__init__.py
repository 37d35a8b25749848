"""The tokenizers, the taggers and the corpus."""
