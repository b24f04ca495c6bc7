// Adds up the gradients that arrive for one value.
#pragma once

#include "pullback/core/thread_state.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback::autograd::detail {

/// Whether `sum += term` is safe: nothing else can see `sum`, and autograd need not record the addition.
inline bool can_add_into(const Tensor& sum, const Tensor& term) {
  return pullback::detail::is_exclusive(sum) && sum.is_contiguous() && !term.impl()->wrapper &&
         !(is_grad_enabled() && (sum.requires_grad() || term.requires_grad() || sum.impl()->base)) &&
         sum.is_inference() == is_inference_mode_enabled();
}

/// An undefined `sum` stands for zero.
inline void add_gradient(Tensor& sum, Tensor&& term) {
  if (!sum.defined()) {
    sum = std::move(term);
  } else if (can_add_into(sum, term)) {
    sum += term;
  } else if (can_add_into(term, sum)) {
    sum = (term += sum);
  } else {
    sum = sum + term;
  }
}

}  // namespace pullback::autograd::detail
