"""Documents as passages, their search index, and answers from it. Training never imports this."""
