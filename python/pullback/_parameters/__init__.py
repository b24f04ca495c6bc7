"""Records about parameters that one public package writes and another reads.

- `gradients`: which gradients `zero_grad` clears. `distributed` adds to that, for `nn` and `optim`.
- `replacements`: the parameters that `distributed` has replaced by DTensors, which `optim` refuses to train.
- `substitutes`: the tensors that `func.functional_call` has put into modules, which `utils.checkpoint` needs again.

Keeping the records here means that the reader need not import the writer. They import nothing but `Tensor`.
"""
