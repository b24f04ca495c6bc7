#include "pullback/compiler/capture/known_passes.h"

#include <bit>
#include <complex>

#include "pullback/autograd/engine/plain_pass.h"
#include "pullback/compiler/capture/segment.h"

namespace pullback::capture {
namespace {

using autograd::detail::PlainPass;

enum OperandTag : int8_t { undefined_tag = -1, number_tag = -2, tensor_tag = -3 };

bool is_readable(const Elements& elements) {
  return elements.storage != nullptr && !elements.storage->is_evicted() && Segment::can_read(elements);
}

bool add_operand(Tensor tensor, BoundPass& bound) {
  if (tensor.defined() && (tensor.impl()->wrapper || tensor.device() != Device::cpu)) return false;
  const Elements elements = tensor.defined() && !tensor.impl()->is_number ? Elements::of(tensor) : Elements();
  bound.operands.push_back({.elements = elements, .tensor = std::move(tensor)});
  return true;
}

bool add_operand(const autograd::detail::SavedTensor& saved, BoundPass& bound) {
  const autograd::Packed* packed = saved.packed();
  if (packed == nullptr) return add_operand(saved.unpack(nullptr, false), bound);
  if (typeid(*packed) != typeid(LazySavedTensor)) return false;
  const auto& lazy = static_cast<const LazySavedTensor&>(*packed);
  if (SavedValues* values = lazy.source()) {
    if (std::ranges::count(bound.sources, values) == 0) bound.sources.push_back(values);
    bound.operands.push_back({values, lazy.index()});
    return values->is_as_kept();
  }
  Tensor owner;
  const Elements elements = lazy.held_elements(owner);
  bound.operands.push_back({.elements = elements, .tensor = std::move(owner)});
  return elements.storage != nullptr;
}

/// Returns false if unpacking would call the user's hooks or a checkpoint, or would throw.
bool add_operands(const PlainPass& pass, TensorList seeds, BoundPass& bound) try {
  bound.operands.reserve(pass.saved().size() + seeds.size());
  return std::ranges::all_of(pass.saved(), [&](const auto* saved) { return add_operand(*saved, bound); }) &&
         std::ranges::all_of(seeds, [&](const Tensor& seed) { return add_operand(seed, bound); });
} catch (const Error&) {
  return false;
}

void describe(const Scalar& number, std::vector<int64_t>& key) {
  key.push_back(static_cast<int64_t>(number.dtype()));
  if (is_inexact(number.dtype())) {
    const auto parts = number.to<std::complex<double>>();
    key.insert(key.end(), {std::bit_cast<int64_t>(parts.real()), std::bit_cast<int64_t>(parts.imag())});
  } else {
    key.push_back(Arg(number).as<int64_t>());
  }
}

void describe(const PassOperand& operand, std::vector<int64_t>& key) {
  const Elements& elements = operand.elements;
  key.push_back(elements.storage != nullptr ? tensor_tag : operand.tensor.defined() ? number_tag : undefined_tag);
  if (key.back() == number_tag) return describe(*detail::number_in(operand.tensor), key);
  if (key.back() == undefined_tag) return;
  key.push_back(static_cast<int64_t>(elements.dtype) << 8U | std::ssize(elements.geometry->shape));
  for (const SymInt size : elements.geometry->shape) key.push_back(size.identity());
  for (const SymInt stride : elements.geometry->strides) key.push_back(stride.identity());
}

}  // namespace

std::shared_ptr<const TracedPass> KnownPasses::find(const PlainPass& pass, const BoundPass& bound,
                                                    detail::CaptureSite& site) {
  const std::scoped_lock lock(mutex_);
  key_.assign({std::ssize(bound.sources), std::ssize(bound.operands)});
  for (const SavedValues* values : bound.sources) {
    key_.push_back(reinterpret_cast<intptr_t>(values->plan().get()));
    for (const int32_t scalar : values->plan()->recomputed_scalars()) describe(values->scalars()[scalar], key_);
  }
  for (const PassOperand& operand : bound.operands) {
    if (operand.values == nullptr) {
      describe(operand, key_);
    } else {
      const auto source = std::ranges::find(bound.sources, operand.values) - bound.sources.begin();
      key_.push_back(source << 32U | static_cast<int64_t>(operand.index));
    }
  }
  pass.describe(key_);
  if (const Known* known = known_.find(key_)) return known->traced;

  Known known;
  for (const SavedValues* values : bound.sources) known.plans.push_back(values->plan());
  std::optional<TracedPass> traced = trace_pass(pass, bound.operands, site);
  // A pass that differs only in its numbers takes the other's place and its trace, and so finds the same plan.
  const Known twin = known_.take([&](const Known& other) {
    return traced ? other.traced && other.traced->trace->words() == traced->trace->words() : !other.traced;
  });
  if (twin.traced) traced->trace = twin.traced->trace;
  if (traced) known.traced = std::make_shared<TracedPass>(std::move(*traced));
  known_.add(key_, known, known.traced ? known.traced->trace->call_count() : 0);
  return known.traced;
}

std::optional<BoundPass> KnownPasses::bind(const PlainPass& pass, TensorList seeds, detail::CaptureSite& site) {
  std::optional<BoundPass> bound(std::in_place);
  if (add_operands(pass, seeds, *bound)) bound->traced = find(pass, *bound, site);
  const auto binds = [&](const TracedPass::Input& input) {
    const PassOperand& operand = bound->operands[input.operand];
    return is_readable(
        bound->inputs.emplace_back(input.kept != graph::kNone ? operand.values->intact(input.kept) : operand.elements));
  };
  if (!bound->traced || !std::ranges::all_of(bound->traced->inputs, binds)) bound.reset();
  return bound;
}

void KnownPasses::clear() {
  const std::scoped_lock lock(mutex_);
  known_.clear();
}

}  // namespace pullback::capture
