"""Lists of runs: their plans, running them as processes, and their result files."""
