"""Holds `errors.record`, the decorator that scripts for torchrun put on their main function."""
