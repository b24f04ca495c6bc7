#include "pullback/core/op/op.h"

namespace pullback {
namespace {

using detail::Pullback, detail::ParamType, detail::Param;

std::vector<const Op*>& op_registry() {
  static std::vector<const Op*> ops;
  return ops;
}

}  // namespace

Op::Op(OpDefinition definition) : OpDefinition(std::move(definition)), params_(detail::parse_signature(signature)) {
  for (const Pullback& pullback : pullbacks) with_pullback_ |= pullback.arguments;
  writes_arguments_ = std::ranges::any_of(params_, [](const Param& param) { return param.type == ParamType::written; });
  op_registry().push_back(this);
}

const std::vector<const Op*>& Op::all() { return op_registry(); }

}  // namespace pullback
