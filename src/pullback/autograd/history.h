// A tensor's place in the backward graph, and how views and writes in place change it.
#pragma once

#include "pullback/autograd/node.h"
#include "pullback/core/op/op.h"

namespace pullback::autograd {

/// Where the tensor's gradient goes. It has no node if the tensor requires no gradient.
Edge gradient_edge(const Tensor& tensor);

/// Makes the tensor a leaf that requires no gradient.
void detach_(const Tensor& tensor);

/// Returns a detached tensor over the same elements with its own version counter, like PyTorch's `Tensor.data`.
/// Autograd does not see writes through it.
Tensor untracked_data(const Tensor& tensor);

/// Replaces the tensor's elements without recording anything in the graph, as moving a module to another dtype does.
void set_data(const Tensor& tensor, const Tensor& elements);

/// Declares that the elements have been written to by other means than ops.
void increment_version(const Tensor& tensor);

namespace detail {

/// Returns a tensor over the same elements that has no history at this transform level, but keeps it at outer levels.
Tensor without_history(const Tensor& tensor);

/// Gives `tensor` the geometry and history of `view`, which is a view of all its elements. `t_` and `unsqueeze_` work
/// this way.
void become_view(const Tensor& tensor, const Tensor& view);

void set_history(const Tensor& tensor, Edge edge);

/// Makes a tensor that has no history a leaf that requires grad, and returns it. It becomes the base of its own views.
const Tensor& make_leaf(const Tensor& tensor);

/// Ties a view to the base of the tensor that it was made from.
void track_view(const Tensor& view, const Tensor& source);

/// Like `track_view`, for a view that `conversion` has made of `source` and that already has its history.
void track_conversion(const Tensor& view, const Tensor& source, Ref<pullback::detail::Conversion> conversion);

/// Throws if autograd could not follow a write to `target`. `recorded` says whether the new value has a history.
void check_writable(const Tensor& target, bool recorded);

/// Declares that `target` has been overwritten by the value of `edge`. The history of its base is updated at once, and
/// that of the other views when they are next used.
void rebase_history(const Tensor& target, Edge edge);

}  // namespace detail
}  // namespace pullback::autograd
