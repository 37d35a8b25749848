"""Text to tokens: the tokenizers, the taggers and the corpus."""
