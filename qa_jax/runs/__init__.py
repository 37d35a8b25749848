"""What a run or an export keeps on disk. See docs/architecture.md."""
