"""One self-contained HTML page on how a reader did, and where it failed."""
