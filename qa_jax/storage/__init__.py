"""Trained readers on disk: runs, exports and published models. See docs/architecture.md."""
