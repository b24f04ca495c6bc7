"""The few names that scripts and libraries for torchrun import from it."""
