"""The few names that scripts for torchrun import from it. `pullback run` takes the place of torchrun itself."""
