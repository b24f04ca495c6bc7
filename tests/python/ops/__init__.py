"""Checks of every op, driven by the rows in `table`."""
