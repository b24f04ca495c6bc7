"""The parts from which `Module` is assembled.

`members` registers parameters, buffers and children, and the other parts derive from it: `hooks` calls the module,
`tree` walks its descendants, `conversion` changes dtypes and devices, and `state_dict` saves and loads.
`backward_hooks` and `ties` are their helpers. Each part is a base class, so that each topic has a file while users see
one class. The parts may import `Tensor`, `autograd` and `nn.parameter`, but no layer.
"""
