"""Files to passages, the search index, and answering from it. Training never imports this."""
