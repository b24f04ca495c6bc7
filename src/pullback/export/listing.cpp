// A program as text.
#include <fmt/format.h>

#include "pullback/export/export.h"
#include "pullback/export/prediction.h"

namespace pullback {

std::string to_string(const ExportedModule& module) {
  const detail::exported::Program& program = module.program();
  Tensors stored;
  for (const StoredTensor& each : module.tensors()) stored.push_back(each.tensor);
  const std::vector<Tensor> values = predict_values(program, stored);
  std::vector<std::string> names;
  names.reserve(values.size());
  for (size_t value = 0; value < values.size(); ++value) names.push_back(fmt::format("v{}", value));
  for (const auto& [value, number] : program.numbers) {
    const auto both = number.to<std::complex<double>>();
    names[value] =
        is_complex(number.dtype()) ? fmt::format("{}{:+}j", both.real(), both.imag()) : fmt::format("{}", both.real());
  }
  const auto declared = [&](int32_t value) {
    if (value == detail::kNone) return std::string("_");
    return fmt::format("{}: {}{}", names[value], values[value].dtype(), values[value].shape());
  };
  const auto each_as = [](const std::vector<int32_t>& listed, const auto& text_of) {
    std::vector<std::string> texts(listed.size());
    std::ranges::transform(listed, texts.begin(), text_of);
    return texts;
  };
  const auto named = [&](int32_t value) { return names[value]; };

  std::string text;
  for (const auto& input : program.inputs) text += fmt::format("input {}\n", declared(input.value));
  for (const ShapeGuard& guard : program.guards) text += fmt::format("assume {}\n", guard);
  for (size_t i = 0; i < stored.size(); ++i)
    text += fmt::format("stored {}  # {}\n", declared(program.stored[i]), module.tensors()[i].name);
  for (const auto& each : program.instructions) {
    if (!each.results.empty()) text += fmt::format("{} = ", fmt::join(each_as(each.results, declared), ", "));
    text += describe_call(*each.op, each.in_place, each.arguments, each_as(each.operands, named));
    text += each.module_path.empty() ? "\n" : fmt::format("  # {}\n", each.module_path);
  }
  return text + fmt::format("return {}\n", fmt::join(each_as(program.outputs, named), ", "));
}

}  // namespace pullback
