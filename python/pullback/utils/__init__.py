"""Utilities around tensors and modules, at the paths that they have in PyTorch.

They are independent of each other. `Tensor` imports `hooks`, while others import `nn`, so this file imports nothing.
"""
