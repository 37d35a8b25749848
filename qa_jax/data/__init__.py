"""The way from text to NumPy arrays. spaCy, NLTK and TFDS are imported only where text is read."""
