"""Control flow that takes functions. It runs as plain Python, which `compile` unrolls."""
