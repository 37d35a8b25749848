"""Functions on arrays. Each has a plain reference, and some have faster implementations too."""
