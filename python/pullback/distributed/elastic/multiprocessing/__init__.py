"""What scripts for torchrun import from it."""
