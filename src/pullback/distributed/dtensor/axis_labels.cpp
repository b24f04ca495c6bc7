#include "pullback/distributed/dtensor/axis_labels.h"

namespace pullback::distributed::detail {
namespace {

using pullback::detail::KernelForm, pullback::detail::ParamType;

/// A letter's label is its character code, and the labels of an ellipsis start above those. They count from the
/// ellipsis's last axis, as broadcasting does.
constexpr int64_t kFirstEllipsisLabel = 256;

Ints labels_from_pattern(std::string_view pattern, size_t rank) {
  Ints labels;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '.' && pattern[i] != '~') {
      labels.push_back(pattern[i] == '_' ? kUnshardable : static_cast<unsigned char>(pattern[i]));
      continue;
    }
    for (auto left = static_cast<int64_t>(rank - (pattern.size() - 3)); left > 0; --left)
      labels.push_back(pattern[i] == '.' ? kFirstEllipsisLabel + left : kUnshardable);
    i += 2;
  }
  return labels;
}

/// The text up to the next comma. The last pattern serves all that remain.
std::string_view next_pattern(std::string_view& patterns) {
  const std::string_view first = patterns.substr(0, patterns.find(','));
  if (first.size() < patterns.size()) patterns.remove_prefix(first.size() + 1);
  return first;
}

AxisLabels labels_from_text(const Call& call, ListRef<Shape> result_shapes, std::string_view text) {
  AxisLabels found;
  std::string_view operands = text.substr(0, text.find("->")), results = text.substr(operands.size() + 2);
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op.params()[i].type > ParamType::written) continue;
    std::string_view pattern = next_pattern(operands);
    const bool is_added = pattern.starts_with('+');
    pattern.remove_prefix(is_added ? 1 : 0);
    for (const Tensor& tensor : call.args[i].tensors())
      found.operands.push_back({labels_from_pattern(pattern, tensor.dim()), i, is_added});
  }
  for (const Shape& shape : result_shapes)
    found.results.push_back(labels_from_pattern(next_pattern(results), shape.size()));
  return found;
}

Ints named_axes(const Call& call) {
  Ints named;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op.params()[i].type == ParamType::axis) named.push_back(call.args[i].as<int64_t>());
    if (call.op.params()[i].type != ParamType::axes) continue;
    named.append(call.args[i].as<IntList>().begin(), call.args[i].as<IntList>().end());
  }
  return named;
}

/// Labels an op that acts along the `named` axes, and treats each position of the other axes independently. A result
/// with fewer axes than the first operand has lost the named ones.
AxisLabels labels_around(const Call& call, ListRef<Shape> result_shapes, IntList named, bool is_known) {
  const bool reduces = call.op.form.kind == KernelForm::reduce;
  AxisLabels found{.is_known = is_known};
  for (size_t i = 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      Ints& labels = found.operands.emplace_back(AxisLabels::Operand{{}, i}).labels;
      for (int64_t axis = 0; axis < tensor.dim(); ++axis)
        labels.push_back(is_known && (reduces || !named.contains(axis)) ? axis : kUnshardable);
    }
  }
  const size_t rank = found.operands[0].labels.size();
  for (const Shape& shape : result_shapes) {
    Ints& labels = found.results.emplace_back();
    for (int64_t axis = 0; is_known && axis < static_cast<int64_t>(rank); ++axis) {
      if (!named.contains(axis) || shape.size() == rank) labels.push_back(named.contains(axis) ? kUnshardable : axis);
    }
    labels.resize(shape.size(), kUnshardable);
  }
  return found;
}

/// In a reshape, an input axis corresponds to a result axis if the sizes before each have the same product.
AxisLabels labels_of_reshape(ShapeRef from, ShapeRef to) {
  AxisLabels found{.operands = {{Ints(from.size(), kUnshardable), 0}}, .results = {Ints(to.size(), kUnshardable)}};
  for (size_t axis = 0; axis < from.size() && !from.contains(0); ++axis) {
    for (size_t other = 0; from[axis] != 1 && other < to.size(); ++other) {
      if (to[other] == 1 || element_count(to.first(other)) != element_count(from.first(axis))) continue;
      found.operands[0].labels[axis] = found.results[0][other] = static_cast<int64_t>(axis);
    }
  }
  return found;
}

/// An axis of size 1 that shares its label with a longer axis is broadcast, so it cannot be sharded with it.
void unlabel_broadcasts(const Call& call, ListRef<Shape> result_shapes, AxisLabels& found) {
  SmallVector<int64_t, 12> longer;
  const auto note = [&](const Ints& labels, ShapeRef shape) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (shape[axis] != 1) longer.push_back(labels[axis]);
    }
  };
  for (size_t i = 0; i < result_shapes.size(); ++i) note(found.results[i], result_shapes[i]);
  const AxisLabels::Operand* noted = found.operands.begin();
  for_each_tensor(call.args, [&](size_t, const Tensor& tensor) { note((noted++)->labels, tensor.shape()); });
  AxisLabels::Operand* operand = found.operands.begin();
  for_each_tensor(call.args, [&](size_t, const Tensor& tensor) {
    Ints& labels = (operand++)->labels;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (tensor.shape()[axis] == 1 && IntList(longer).contains(labels[axis])) labels[axis] = kUnshardable;
    }
  });
}

}  // namespace

AxisLabels label_axes(const Call& call, ListRef<Shape> result_shapes) {
  const Op& op = call.op;
  if (op.form.kind == KernelForm::reshape) return labels_of_reshape(call.input(0).shape(), result_shapes[0]);
  if (op.axes == nullptr && !op.is_pointwise && op.form.kind != KernelForm::convert) {
    const Ints named = named_axes(call);
    return labels_around(call, result_shapes, named, !named.empty() || op.form.kind == KernelForm::reduce);
  }
  AxisLabels found = op.axes != nullptr ? labels_from_text(call, result_shapes, op.axes(call.args))
                                        : labels_from_text(call, result_shapes, "...->...");
  unlabel_broadcasts(call, result_shapes, found);
  return found;
}

}  // namespace pullback::distributed::detail
