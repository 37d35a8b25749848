"""The trials of GPU implementations on the present card, whose `Plan` says which to use."""
