"""Text to arrays, in NumPy. spaCy, NLTK and TFDS are imported only where text is read."""
