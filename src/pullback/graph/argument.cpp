#include "pullback/graph/argument.h"

namespace pullback::graph {

Argument::Argument(const Arg& arg) : kind(arg.kind()), tensor_count(arg.tensors().size()) {
  if (kind == Arg::Kind::sizes) {
    sizes = arg.as<ShapeRef>().copy();
  } else if (kind == Arg::Kind::text) {
    text = arg.as<std::string_view>();
  } else if (kind != Arg::Kind::tensor && kind != Arg::Kind::tensors) {
    plain = arg;
  }
}

BoundArgs::BoundArgs(std::span<const Argument> arguments, TensorList tensors, std::span<const Scalar> scalars) {
  const Tensor* next = tensors.begin();
  for (const Argument& argument : arguments) {
    switch (argument.kind) {
      case Arg::Kind::tensor: args_.emplace_back(*next); break;
      case Arg::Kind::tensors: args_.emplace_back(TensorList(next, argument.tensor_count)); break;
      case Arg::Kind::sizes: args_.emplace_back(argument.sizes); break;
      case Arg::Kind::text: args_.emplace_back(std::string_view(argument.text)); break;
      default: args_.push_back(argument.scalar != kNone ? Arg(scalars[argument.scalar]) : argument.plain);
    }
    next += argument.tensor_count;
  }
}

}  // namespace pullback::graph
