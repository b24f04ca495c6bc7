#include "pullback/compiler/graph/argument.h"

#include <fmt/format.h>

#include <bit>

namespace pullback::detail {
namespace {

std::string setting_text(const Argument& argument) {
  if (argument.scalar != kNone) return fmt::format("s{}", argument.scalar);
  switch (argument.kind) {
    case Arg::Kind::sizes: return to_string(argument.sizes);
    case Arg::Kind::text: return fmt::format("{:?}", argument.text);
    case Arg::Kind::dtype: return std::string(to_string(argument.plain.as<DType>()));
    case Arg::Kind::boolean: return argument.plain.as<bool>() ? "true" : "false";
    case Arg::Kind::integer:
    case Arg::Kind::size: return to_string(argument.plain.as<SymInt>());
    case Arg::Kind::large_integer: return std::to_string(argument.plain.as<uint64_t>());
    case Arg::Kind::real: return fmt::format("{}", argument.plain.as<double>());
    default: return {};
  }
}

}  // namespace

Argument::Argument(const Arg& arg) : kind(arg.kind()), tensor_count(arg.tensors().size()) {
  if (kind == Arg::Kind::sizes) {
    sizes = arg.as<ShapeRef>().copy();
  } else if (kind == Arg::Kind::text) {
    text = arg.as<std::string_view>();
  } else if (kind != Arg::Kind::tensor && kind != Arg::Kind::tensors) {
    plain = arg;
  }
}

bool Argument::operator==(const Argument& other) const {
  const auto bits = [](const Arg& arg) {
    if (arg.kind() == Arg::Kind::real) return std::bit_cast<int64_t>(arg.as<double>());
    return arg.is_none() ? 0 : arg.as<int64_t>();
  };
  return kind == other.kind && tensor_count == other.tensor_count && scalar == other.scalar && sizes == other.sizes &&
         text == other.text && bits(plain) == bits(other.plain);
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

std::string describe_call(const Op& op, bool in_place, std::span<const Argument> arguments,
                          std::span<const std::string> tensors) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    if (argument.kind == Arg::Kind::tensor) {
      parts.push_back(tensors[0]);
    } else if (argument.kind == Arg::Kind::tensors) {
      parts.push_back(fmt::format("[{}]", fmt::join(tensors.first(argument.tensor_count), ", ")));
    } else if (const std::string setting = setting_text(argument); !setting.empty()) {
      parts.push_back(fmt::format("{}={}", op.params()[i].name, setting));
    }
    tensors = tensors.subspan(argument.tensor_count);
  }
  return fmt::format("{}{}({})", op.public_name(), in_place ? "_" : "", fmt::join(parts, ", "));
}

}  // namespace pullback::detail
