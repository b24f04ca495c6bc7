// Views of a part of a tensor: `slice`, `narrow`, `select`, and the equal parts of `split`, `chunk` and `unbind`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Python's `start:end:step` along one axis. The step is positive.
Tensor slice(const Tensor& input, int64_t axis, std::optional<SymInt> start, std::optional<SymInt> end,
             SymInt step = 1);
Tensor narrow(const Tensor& input, int64_t axis, SymInt start, SymInt length);
Tensor select(const Tensor& input, int64_t axis, SymInt index);

/// Pieces of `length` along `axis`; the last may be shorter.
Tensors split(const Tensor& input, SymInt length, int64_t axis = 0);
Tensors split_with_sizes(const Tensor& input, ShapeRef lengths, int64_t axis = 0);
Tensors chunk(const Tensor& input, int64_t chunks, int64_t axis = 0);
Tensors unbind(const Tensor& input, int64_t axis = 0);

/// A copy of `input` in which the slice holds `source`.
Tensor slice_scatter(const Tensor& input, const Tensor& source, int64_t axis, std::optional<SymInt> start,
                     std::optional<SymInt> end, SymInt step = 1);

Tensor select_scatter(const Tensor& input, const Tensor& source, int64_t axis, SymInt index);

namespace detail {

/// All but `front` elements at the start of an axis and `back` at its end; nothing if it is shorter than that.
Tensor trimmed(const Tensor& input, int64_t axis, SymInt front, SymInt back);

}  // namespace detail
}  // namespace pullback
