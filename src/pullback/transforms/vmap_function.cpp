// Custom functions under `vmap`.
#include "pullback/transforms/vmap_level.h"

namespace pullback::func::detail {
namespace {

using autograd::BatchedTensors;
using autograd::FunctionContext;
using Flags = SmallVector<bool, 8>;

struct BatchSettings {
  SymInt size;
  autograd::Randomness randomness;
};

/// Runs a function's own derivative rules on whole batches.
class BatchedContext final : public FunctionContext {
 public:
  BatchedContext(Ref<FunctionContext> inner, const VmapLevel& level, Flags inputs, Flags outputs)
      : inner_(std::move(inner)),
        batch_{level.size(), level.randomness()},
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)) {
    const Declarations named = std::exchange(inner_->declared, {});
    const BatchedTensors for_backward = level.unwrap(named.for_backward), for_forward = level.unwrap(named.for_forward);
    declared = {for_backward.tensors, for_forward.tensors, level.unwrap(named.dirty).tensors,
                level.unwrap(named.non_differentiable).tensors};
    for_backward_ = for_backward.batched;
    for_forward_ = for_forward.batched;
    materialize = inner_->materialize;
  }

  // The engine sums the batched gradient of an input that was not batched.
  Tensors backward(TensorList grads, FunctionRef<Tensors()> saved, autograd::EdgeMask wanted) override {
    return batched(grads, outputs_, saved(), for_backward_, inputs_, [&](TensorList g, TensorList s) {
      return inner_->backward(g, [&] { return Tensors(s.begin(), s.end()); }, wanted);
    });
  }

  Tensors jvp(TensorList tangents, TensorList saved) override {
    return batched(tangents, inputs_, saved, for_forward_, outputs_, [&](TensorList t, TensorList s) {
      return inner_->jvp(t, s);
    });
  }

 private:
  Tensors batched(TensorList incoming, const Flags& incoming_flags, TensorList saved, const Flags& saved_flags,
                  const Flags& result_flags, FunctionRef<Tensors(TensorList, TensorList)> rule) const {
    BatchedTensors results;
    {
      const LevelScope<VmapLevel> level(batch_.size, batch_.randomness);
      results = level->unwrap(rule(level->wrap({{incoming.begin(), incoming.end()}, incoming_flags}),
                                   level->wrap({{saved.begin(), saved.end()}, saved_flags})));
    }
    for (size_t i = 0; i < std::min(results.tensors.size(), result_flags.size()); ++i) {
      Tensor& result = results.tensors[i];
      if (result.defined() && result_flags[i] && !results.batched[i]) result = repeat_for_batch(result, batch_.size);
    }
    return results.tensors;
  }

  Ref<FunctionContext> inner_;
  BatchSettings batch_;
  Flags inputs_;
  Flags outputs_;
  Flags for_backward_;
  Flags for_forward_;
};

/// A batched custom function, which runs another's `forward` and derivative rules under `vmap`.
class BatchedFunction final : public autograd::Function {
 public:
  BatchedFunction(Function& inner, BatchSettings batch, Flags inputs)
      : inner_(inner), batch_(batch), inputs_(std::move(inputs)) {}

  std::string name() const override { return inner_.name(); }

  Tensors forward(TensorList inputs) override {
    const LevelScope<VmapLevel> level(batch_.size, batch_.randomness);
    BatchedTensors results = level->unwrap(inner_.forward(level->wrap({{inputs.begin(), inputs.end()}, inputs_})));
    outputs_ = results.batched;
    return results.tensors;
  }

  Ref<FunctionContext> context(TensorList inputs, TensorList outputs) override {
    const LevelScope<VmapLevel> level(batch_.size, batch_.randomness);
    auto inner = inner_.context(level->wrap({{inputs.begin(), inputs.end()}, inputs_}),
                                level->wrap({{outputs.begin(), outputs.end()}, outputs_}));
    return make_ref<BatchedContext>(std::move(inner), *level, inputs_, outputs_);
  }

  const Flags& batched_outputs() const { return outputs_; }

 private:
  Function& inner_;
  BatchSettings batch_;
  Flags inputs_;
  Flags outputs_;
};

}  // namespace

Tensors VmapLevel::apply(autograd::Function& function, TensorList inputs) {
  const BatchedTensors values = unwrap(inputs);
  const Outside outside(*this);
  if (!ListRef<bool>(values.batched).contains(true)) return autograd::apply(function, inputs);
  std::optional<BatchedTensors> results = function.vmap(values, size_.value(), randomness_);
  if (!results) {
    BatchedFunction batched(function, {size_, randomness_}, values.batched);
    results = BatchedTensors{autograd::apply(batched, values.tensors), batched.batched_outputs()};
  }
  check<ValueError>(results->batched.size() == results->tensors.size(),
                    "vmap: a custom function's rule gave {} results, but said for {} whether they are batched",
                    results->tensors.size(), results->batched.size());
  Tensors outputs = wrap(*results);
  // An input that is returned, as a dirty input must be, stays the same tensor object.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto is_it = [&](const Tensor& value) { return value.is_same(results->tensors[i]); };
    const size_t input = std::ranges::find_if(values.tensors, is_it) - values.tensors.begin();
    if (input < inputs.size() && values.batched[input] == results->batched[i]) outputs[i] = inputs[input];
  }
  return outputs;
}

}  // namespace pullback::func::detail
