// Every op that C++ programs can call. Inside the library, include the headers of the ops that you use instead.
//
// An op is one constant `Op` object with all of its rules, beside the function that checks its arguments. A folder is a
// family, and a file is named after its best-known op.
//
//   support/    Helpers for dtypes, axes, autocast and checks of values. It has no op that users call.
//   creation/   zeros, full, eye, arange, clone, to
//   shape/      view, permute, slice, cat, pad, flip, repeat, diagonal, tril, as_strided
//   pointwise/  add, exp, tanh, eq, where, clamp, round, lgamma
//   reduce/     sum, mean, var, norm, max, sort, topk, quantile, cumsum, histc
//   index/      subscripts, index_select, gather, scatter, take, searchsorted, unique
//   linalg/     matmul, linear, packed_linear, einsum, kron, cdist, cov, and in factor/: cholesky, solve, qr, eigh, svd
//   fft/        fft, rfft, fftn, fftfreq, fftshift, stft
//   random/     rand, randn, randint, multinomial, poisson
//   nn/         What `nn.functional` has: activation, norm, dropout, embedding, conv, pool, resample, attention,
//               recurrent and loss.
//   optim/      The update rules of the optimizers, and gradient clipping.
//
// A folder includes only the folders above it in this list. The five from `creation` to `index` may also include each
// other, because each one's derivatives are written in the ops of the others: the pullback of `sum` is `expand`.
// `tools/check_includes.py` checks that. Rules call other ops, and only a kernel or a check of values may touch memory.
#pragma once

#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/fft/fft.h"
#include "pullback/ops/fft/stft.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/scatter_reduce.h"
#include "pullback/ops/index/search.h"
#include "pullback/ops/index/subscript.h"
#include "pullback/ops/index/take.h"
#include "pullback/ops/linalg/distance.h"
#include "pullback/ops/linalg/einsum.h"
#include "pullback/ops/linalg/factor/cholesky.h"
#include "pullback/ops/linalg/factor/eigen.h"
#include "pullback/ops/linalg/factor/error.h"
#include "pullback/ops/linalg/factor/ldl.h"
#include "pullback/ops/linalg/factor/least_squares.h"
#include "pullback/ops/linalg/factor/lu.h"
#include "pullback/ops/linalg/factor/matrix_exp.h"
#include "pullback/ops/linalg/factor/qr.h"
#include "pullback/ops/linalg/factor/solve.h"
#include "pullback/ops/linalg/factor/svd.h"
#include "pullback/ops/linalg/factor/triangular.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/linalg/matrix_norm.h"
#include "pullback/ops/linalg/packed_linear.h"
#include "pullback/ops/nn/activation/gated.h"
#include "pullback/ops/nn/activation/gelu_silu.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/activation/shrink.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/nn/attention/multi_head.h"
#include "pullback/ops/nn/attention/rotary_embedding.h"
#include "pullback/ops/nn/attention/scaled_dot_product.h"
#include "pullback/ops/nn/conv/convolution.h"
#include "pullback/ops/nn/conv/im2col.h"
#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/nn/embedding/embedding_bag.h"
#include "pullback/ops/nn/loss/cross_entropy.h"
#include "pullback/ops/nn/loss/ctc_loss.h"
#include "pullback/ops/nn/loss/linear_cross_entropy.h"
#include "pullback/ops/nn/loss/margin_loss.h"
#include "pullback/ops/nn/loss/pointwise_loss.h"
#include "pullback/ops/nn/norm/batch_norm.h"
#include "pullback/ops/nn/norm/group_norm.h"
#include "pullback/ops/nn/norm/layer_norm.h"
#include "pullback/ops/nn/norm/normalize.h"
#include "pullback/ops/nn/norm/rms_norm.h"
#include "pullback/ops/nn/pool/avg_pool.h"
#include "pullback/ops/nn/pool/max_pool.h"
#include "pullback/ops/nn/recurrent/recurrent.h"
#include "pullback/ops/nn/resample/grid_sample.h"
#include "pullback/ops/nn/resample/interpolate.h"
#include "pullback/ops/nn/resample/pixel_shuffle.h"
#include "pullback/ops/optim/adagrad.h"
#include "pullback/ops/optim/adam.h"
#include "pullback/ops/optim/clip_grad.h"
#include "pullback/ops/optim/sgd.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/bitwise.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/special.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/distributions.h"
#include "pullback/ops/random/rand.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/mean_var.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/as_strided.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/diagonal.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/repeat.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/shape/split.h"
#include "pullback/ops/shape/tril_triu.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/autocast.h"
