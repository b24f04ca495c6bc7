"""Layers and losses as functions.

Where PyTorch's signature is that of an op, the name here is the op itself, so a call runs no Python. The private
modules have the functions that first rearrange their arguments. None of them may import a layer.
"""

import typing as _typing

from ... import _pickled_names
from ._activation import *  # noqa: F403
from ._embedding import *  # noqa: F403
from ._loss import *  # noqa: F403
from ._pooling import *  # noqa: F403
from ._resampling import *  # noqa: F403

if _typing.TYPE_CHECKING:
    from ... import _op_stubs as _ops
else:
    from ..._C import ops as _ops

adaptive_avg_pool1d = _ops.adaptive_avg_pool1d
avg_pool1d = _ops.avg_pool1d
avg_pool2d = _ops.avg_pool2d
avg_pool3d = _ops.avg_pool3d
batch_norm = _ops.batch_norm
bilinear = _ops.bilinear
celu_ = _ops.celu_
channel_shuffle = _ops.channel_shuffle
conv1d = _ops.conv1d
conv2d = _ops.conv2d
conv3d = _ops.conv3d
conv_transpose1d = _ops.conv_transpose1d
conv_transpose2d = _ops.conv_transpose2d
conv_transpose3d = _ops.conv_transpose3d
cosine_similarity = _ops.cosine_similarity
elu_ = _ops.elu_
fold = _ops.col2im
gaussian_nll_loss = _ops.gaussian_nll_loss
geglu = _ops.geglu
gelu = _ops.gelu
glu = _ops.glu
group_norm = _ops.group_norm
hardshrink = _ops.hardshrink
hardtanh_ = _ops.hardtanh_
instance_norm = _ops.instance_norm
layer_norm = _ops.layer_norm
leaky_relu_ = _ops.leaky_relu_
linear = _ops.linear
local_response_norm = _ops.local_response_norm
logsigmoid = _ops.logsigmoid
max_pool1d_with_indices = _ops.max_pool1d_with_indices
max_pool2d_with_indices = _ops.max_pool2d_with_indices
max_pool3d_with_indices = _ops.max_pool3d_with_indices
multi_head_attention_forward = _ops.multi_head_attention_forward
one_hot = _ops.one_hot
pad = _ops.pad
pairwise_distance = _ops.pairwise_distance
pdist = _ops.pdist
pixel_shuffle = _ops.pixel_shuffle
pixel_unshuffle = _ops.pixel_unshuffle
prelu = _ops.prelu
relu_ = _ops.relu_
rms_norm = _ops.rms_norm
rotary_embedding = _ops.rotary_embedding
rrelu_ = _ops.rrelu_
scaled_dot_product_attention = _ops.scaled_dot_product_attention
selu_ = _ops.selu_
sigmoid = _ops.sigmoid
softplus = _ops.softplus
softshrink = _ops.softshrink
softsign = _ops.softsign
swiglu = _ops.swiglu
tanh = _ops.tanh
tanhshrink = _ops.tanhshrink
threshold_ = _ops.threshold_
unfold = _ops.im2col


_pickled_names.publish_exports(__name__)
