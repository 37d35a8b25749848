"""Labelled questions: each file format, SQuAD and the demo, and checks on their answers."""
