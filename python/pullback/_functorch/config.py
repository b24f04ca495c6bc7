"""Settings that a compiled function reads at its first call."""

activation_memory_budget = 1.0
