"""Functions on arrays. Each fast form sits beside a plain reference that defines it."""
