"""What exists only so that scripts and libraries written for PyTorch run unchanged.

- `torch_alias` makes `import torch` give Pullback, and the files in `startup` arrange that when Python starts.
- `accelerator`, `settings` and `config_module` accept calls and settings that change nothing on a CPU.
- `op_aliases`, `layer_functions`, `foreach`, `functorch`, `legacy_types`, `checks` and `internals` are PyTorch's
  further spellings.
- `unsupported` lists the names that exist only to be imported, and `missing` explains a name that does not exist.

Some of these lie below `Tensor` and others above `nn`, so this file imports none of them.
"""
