#include "pullback/distributed/pipelining/gradient_scaling.h"

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/history.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback::pipelining::detail {

GradientScaling::GradientScaling(double factor, TensorList weights) : factor_(factor) {
  for (const Tensor& weight : weights) set_aside(weight);
}

// A dense `grad` stays the same tensor, as it may be a view of a buffer of the user's.
void GradientScaling::set_aside(const Tensor& leaf) {
  if (factor_ == 1 || !leaf.requires_grad() || !leaf.is_leaf()) return;
  const uint64_t age = autograd::gradient_edge(leaf).node->sequence();
  if (entries_.contains(age)) return;
  const NoGrad no_grad;
  Tensor earlier = leaf.grad();
  if (earlier.defined() && earlier.layout() == Layout::strided) {
    earlier = earlier.clone();
    leaf.grad().zero_();
  } else {
    leaf.set_grad({});
  }
  entries_.emplace(age, Entry{Ref(&autograd::detail::ensure_grad_slot(leaf)), std::move(earlier)});
}

void GradientScaling::before_accumulation(const Tensor& leaf, const autograd::Node& accumulator,
                                          const autograd::BackwardPass& pass) {
  // A function that runs a nested pass, as a re-entrant checkpoint does, makes temporary leaves and returns their
  // `grad` to the outer pass. Those must not be scaled here.
  const bool is_passed_on = pass.outer() != pass_around_step_ && accumulator.sequence() >= first_sequence_;
  const bool is_input = std::ranges::any_of(inputs_, [&](const Tensor& input) { return input.is_same(leaf); });
  if (!is_passed_on && !is_input) set_aside(leaf);
}

void GradientScaling::run_pass(TensorList inputs, FunctionRef<void()> pass) {
  {
    const Scoped exempt(inputs_, inputs);
    const Scoped observing(autograd::detail::accumulation_observer, this);
    pass();
  }
  // Forget the leaves that have been destroyed, such as one that a stage makes for each microbatch. Their slots would
  // keep their elements alive.
  std::erase_if(entries_, [](const auto& entry) { return entry.second.slot->owner == nullptr; });
}

void GradientScaling::finish() {
  const NoGrad no_grad;
  for (const auto& [age, entry] : std::exchange(entries_, {})) {
    Tensor grad(entry.slot->grad);
    if (grad.defined() && grad.layout() == Layout::strided) {
      grad *= factor_;
      if (entry.earlier.defined()) grad += entry.earlier;
    } else if (grad.defined()) {
      grad = entry.earlier.defined() ? entry.earlier + grad * factor_ : grad * factor_;
    }
    entry.slot->grad = (grad.defined() ? grad : entry.earlier).impl_ref();
  }
}

}  // namespace pullback::pipelining::detail
