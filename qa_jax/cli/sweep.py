"""Train the runs of a plan."""
