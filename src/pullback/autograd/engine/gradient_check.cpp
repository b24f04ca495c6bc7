#include "pullback/autograd/engine/gradient_check.h"

#include "pullback/autograd/accumulator.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/sym/shape_math.h"

namespace pullback::autograd::detail {
namespace {

bool on_wrong_device(const ValueMeta& value, const Tensor& grad) {
  return grad.device() != value.device && !value.is_subclass && !is_dispatching_subclass(grad);
}

/// `refuse(property, expected, actual)` must throw.
template <class Refuse>
void conform(const ValueMeta& value, Tensor& grad, bool keeps_dtype, const Refuse& refuse) {
  if (grad.shape() != value.shape) {
    if (!broadcasts_to(value.shape, grad.shape())) refuse("shape", value.shape, grad.shape());
    grad = sum_to_size(grad, value.shape);
  }
  if (const Subclass* subclass = pullback::detail::complete_subclass_of(grad);
      subclass != nullptr && !value.is_subclass)
    grad = subclass->to_plain(grad);
  if (grad.dtype() != value.dtype && !keeps_dtype) grad = grad.to(value.dtype);
  if (on_wrong_device(value, grad)) {
    if (grad.dim() > 0 || grad.device() == Device::meta) refuse("device", value.device, grad.device());
    grad = grad.to(value.device);
  }
}

}  // namespace

void conform_gradient(const Node& node, size_t input, Tensor& grad) {
  const Edge& edge = node.edges()[input];
  const bool keeps_dtype = grad.dtype() != meta_of(edge).dtype && edge.node->is_accumulator() &&
                           static_cast<const Accumulator&>(*edge.node).takes_any_dtype();
  conform(meta_of(edge), grad, keeps_dtype, [&](std::string_view property, const auto& expected, const auto& actual) {
    fail("Function {} returned an invalid gradient at index {}: expected {} {} but got {}", node.name(), input,
         property, expected, actual);
  });
}

Tensor conform_seed(const ValueMeta& value, size_t index, const Tensor& seed) {
  if (!seed.defined()) {
    check(element_count(value.shape) == 1,
          "grad can be implicitly created only for scalar outputs, but output {} has shape {}", index, value.shape);
    check(!is_complex(value.dtype), "grad can be implicitly created only for real scalar outputs, but output {} is {}",
          index, value.dtype);
    return ones(value.shape, {value.dtype, value.device});
  }
  const auto refuse = [&](std::string_view property, const auto& expected, const auto& actual) {
    fail(
        "Mismatch in {0}: grad_output[{1}] has {0} {3} and output[{1}] has {0} {2}", property, index, expected, actual);
  };
  if (seed.shape() != value.shape) refuse("shape", value.shape, seed.shape());
  if (seed.is_complex() != is_complex(value.dtype)) refuse("dtype", value.dtype, seed.dtype());
  Tensor grad = seed;
  conform(value, grad, /*keeps_dtype=*/false, refuse);
  return grad;
}

void check_replacement(const Node& node, const Tensor& original, const Tensor& replacement, const ValueMeta& value) {
  if (!replacement.defined()) return;
  const ValueMeta before = original.defined() ? ValueMeta(original) : value;
  const auto refuse = [&](std::string_view property, const auto& was, const auto& is) {
    fail("a hook at {} has changed the {} of a gradient from {} to {}", node.name(), property, was, is);
  };
  if (replacement.shape() != before.shape) refuse("size", before.shape, replacement.shape());
  if (replacement.dtype() != before.dtype) refuse("dtype", before.dtype, replacement.dtype());
  if (replacement.layout() != before.layout) refuse("layout", before.layout, replacement.layout());
  if (on_wrong_device(before, replacement)) refuse("device", before.device, replacement.device());
}

}  // namespace pullback::autograd::detail
