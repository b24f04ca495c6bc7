"""Settings of the libraries that PyTorch computes with, such as cuDNN and MKL.

Scripts set these as a matter of course. Pullback stores the values, and none of them changes what it does. The modules
take their functions from `_compat.accelerator`.
"""

import contextlib

# The settings are never frozen, so a block that changes them needs no leave.
__allow_nonbracketed_mutation = contextlib.nullcontext
