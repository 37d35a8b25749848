"""Learning fields from a sheet of their values."""
