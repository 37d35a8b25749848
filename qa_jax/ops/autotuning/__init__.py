"""Trying GPU implementations on the present card, to make the `Plan` that says which to use."""
