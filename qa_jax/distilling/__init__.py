"""The distillation of a small reader from text that has no labels."""
