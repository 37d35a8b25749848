"""The same questions asked of every document, with the answers as a table."""
