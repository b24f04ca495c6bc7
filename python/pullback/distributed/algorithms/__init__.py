"""Techniques that go with parallel training."""
