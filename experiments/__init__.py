"""Studies of accuracy: their plans, the tools that cut their data, and their tables and plots."""
