#include "pullback/transforms/vmap.h"

#include "pullback/ops/shape/reshape.h"
#include "pullback/transforms/vmap_level.h"

namespace pullback::func {
namespace {

struct MappedInputs {
  MappedInputs(TensorList inputs, ListRef<std::optional<int64_t>> axes) {
    check<ValueError>(
        axes.empty() || axes.size() == inputs.size(), "vmap: got {} in_dims for {} inputs", axes.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<int64_t> axis = axes.empty() ? 0 : axes[i];
      const Tensor input = pullback::detail::admit(inputs[i]);
      check<ValueError>(!axis || (*axis >= -input.dim() && *axis < input.dim()),
                        "vmap: got in_dim {} for an input of shape {}", axis.value_or(0), input.shape());
      values.tensors.push_back(axis.value_or(0) == 0 ? input : movedim(input, *axis, 0));
      values.batched.push_back(axis.has_value());
      if (axis && !size) size = input.shape(*axis);
    }
    check<ValueError>(size.has_value(), "vmap: at least one input must be a tensor with a mapped dimension");
  }

  autograd::BatchedTensors apply(TensorFunction function, Randomness randomness) const {
    const detail::LevelScope<detail::VmapLevel> level(*size, randomness);
    return level->unwrap(function(level->wrap(values)));
  }

  autograd::BatchedTensors values;
  std::optional<SymInt> size;
};

}  // namespace

autograd::BatchedTensors detail::map_over_batch(TensorFunction function, TensorList inputs,
                                                ListRef<std::optional<int64_t>> axes, Randomness randomness) {
  return MappedInputs(inputs, axes).apply(function, randomness);
}

Tensors vmap(TensorFunction function, TensorList inputs, ListRef<std::optional<int64_t>> axes, Randomness randomness) {
  const MappedInputs mapped(inputs, axes);
  auto [results, batched] = mapped.apply(function, randomness);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined() && !batched[i]) results[i] = detail::repeat_for_batch(results[i], *mapped.size);
  }
  return std::move(results);
}

}  // namespace pullback::func
