"""The top-level functions that are written in Python, such as `pullback.tensor` and `pullback.einsum`.

Most top-level functions are ops of the extension. A function is here if it takes Python's own data (`creation`) or
another library's (`interchange`), or if an op's signature cannot describe its arguments (`op_wrappers`).
These modules may import `Tensor` and what that imports.
"""
