// Programs as JSON. A size is a number, a symbol's name, or [operator, left, right]. An argument is [kind, value].
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "pullback/export/program.h"
#include "pullback/io/descriptions.h"

namespace pullback::detail::exported {
namespace {

using Json = nlohmann::json;
using Kind = Arg::Kind;

// Files use these names, so that the orders of these enums are no part of the format. Each list is in its enum's order.
constexpr std::array<std::string_view, 7> kOperatorNames = {"symbol", "+", "-", "*", "/", "==", "<"};
constexpr std::array<std::string_view, 13> kKindNames = {
    "none", "tensor", "tensors", "bool", "int", "float", "size", "sizes", "text", "dtype", "device", "format", "uint"};
constexpr std::array<std::string_view, 2> kDeviceNames = {"cpu", "meta"};
constexpr std::array<std::string_view, 4> kFormatNames = {
    "preserve", "contiguous", "channels_last", "channels_last_3d"};
constexpr std::string_view kComplexName = "complex";
constexpr int kDeepestSize = 200;

template <class Enum>
Enum named(const auto& names, const Json& name) {
  const auto found = std::ranges::find(names, name.get<std::string>());
  check<ValueError>(found != names.end(), "the program has the unknown name '{}'", name.get<std::string>());
  return static_cast<Enum>(found - names.begin());
}

int64_t whole_number(const Json& number) {
  check<ValueError>(
      number.is_number_integer(), "the program has a {} where a whole number belongs", number.type_name());
  return number.get<int64_t>();
}

SymOp operator_named(const Json& name, SymOp first, SymOp last) {
  const auto op = named<SymOp>(kOperatorNames, name);
  check<ValueError>(op >= first && op <= last, "the program has '{}' in the wrong place", name.get<std::string>());
  return op;
}

DType dtype_named(const Json& name) {
  std::array<std::string_view, kAllDTypes.size()> names;
  std::ranges::transform(kAllDTypes, names.begin(), [](DType dtype) { return to_string(dtype); });
  return named<DType>(names, name);
}

void check_size_depth(int depth) {
  check<ValueError>(depth < kDeepestSize, "the program has a size that is nested more than {} deep", kDeepestSize);
}

Json size_json(SymInt size, int depth = 0) {
  if (!size.is_symbolic()) return size.value();
  const SymExpr& e = size.expression();
  if (e.op == SymOp::symbol) return e.name;
  check_size_depth(depth);
  return Json::array(
      {kOperatorNames[static_cast<size_t>(e.op)], size_json(e.left, depth + 1), size_json(e.right, depth + 1)});
}

Json shape_json(const Shape& shape) {
  Json list = Json::array();
  for (const SymInt size : shape) list.push_back(size_json(size));
  return list;
}

Json argument_json(const Argument& argument) {
  const Arg& plain = argument.plain;
  const auto value = [&]() -> Json {
    switch (argument.kind) {
      case Kind::tensors: return argument.tensor_count;
      case Kind::boolean: return plain.as<bool>();
      case Kind::integer: return plain.as<int64_t>();
      case Kind::large_integer: return plain.as<uint64_t>();
      case Kind::real: return fmt::format("{}", plain.as<double>());  // JSON has no infinity.
      case Kind::size: return size_json(plain.as<SymInt>());
      case Kind::sizes: return shape_json(argument.sizes);
      case Kind::text: return argument.text;
      case Kind::dtype: return to_string(plain.as<DType>());
      case Kind::device: return kDeviceNames[plain.as<size_t>()];
      case Kind::format: return kFormatNames[plain.as<size_t>()];
      default: return nullptr;
    }
  };
  return Json::array({kKindNames.at(static_cast<size_t>(argument.kind)), value()});
}

/// A complex number is no argument of a primitive, and occurs only as an operand.
Json number_json(const Scalar& number) {
  if (!is_complex(number.dtype())) return argument_json(Argument(number));
  const auto both = number.to<std::complex<double>>();
  return Json::array({kComplexName, Json::array({fmt::format("{}", both.real()), fmt::format("{}", both.imag())})});
}

class ProgramReader {
 public:
  Program read(const Json& json) {
    program_.sizes = std::make_shared<ShapeEnv>();
    for (const auto& [name, example] : json.at("symbols").items())
      symbols_[name] = program_.sizes->symbol(name, whole_number(example));
    for (const Json& input : json.at("inputs")) {
      program_.inputs.push_back(
          {define(input.at("value")), dtype_named(input.at("dtype")), read_shape(input.at("shape"))});
    }
    check_inputs_bind_symbols();
    for (const Json& guard : json.at("guards")) {
      program_.guards.push_back({operator_named(guard.at(0), SymOp::equal, SymOp::less), read_size(guard.at(1)),
                                 read_size(guard.at(2)), guard.at(3).get<bool>()});
    }
    for (const Json& value : json.at("stored")) program_.stored.push_back(define(value));
    for (const Json& number : json.at("numbers"))
      program_.numbers.emplace_back(define(number.at(0)), read_number(number.at(1)));
    for (const Json& instruction : json.at("instructions")) read_instruction(instruction);
    for (const Json& value : json.at("outputs")) program_.outputs.push_back(use(value));
    return std::move(program_);
  }

 private:
  /// A call learns each symbol from the shapes of its inputs.
  void check_inputs_bind_symbols() const {
    std::set<int64_t> bound;
    for (const Program::Input& input : program_.inputs) {
      for (const SymInt size : input.shape) bound.insert(size.identity());
    }
    for (const auto& [name, symbol] : symbols_)
      check<ValueError>(bound.contains(symbol.identity()), "no input of the program has the size '{}'", name);
  }

  /// Values are renumbered as they are read, so that a huge number in a damaged file cannot cause a huge allocation.
  int32_t define(const Json& value) {
    check<ValueError>(
        values_.try_emplace(whole_number(value), program_.value_count).second, "the program sets a value twice");
    return program_.value_count++;
  }

  int32_t use(const Json& value) const {
    const auto found = values_.find(whole_number(value));
    check<ValueError>(found != values_.end(), "the program uses a value that it has not set");
    return found->second;
  }

  SymInt read_size(const Json& size, int depth = 0) const {
    if (size.is_number()) return whole_number(size);
    if (size.is_string()) {
      check<ValueError>(
          symbols_.contains(size.get<std::string>()), "the program has the unknown size '{}'", size.get<std::string>());
      return symbols_.at(size.get<std::string>());
    }
    check_size_depth(depth);
    return apply(operator_named(size.at(0), SymOp::add, SymOp::divide), read_size(size.at(1), depth + 1),
                 read_size(size.at(2), depth + 1));
  }

  Shape read_shape(const Json& list) const {
    Shape shape;
    for (const Json& size : list) shape.push_back(read_size(size));
    return shape;
  }

  static double read_real(const std::string& text) {
    double real = 0;
    check<ValueError>(std::from_chars(text.data(), text.data() + text.size(), real).ec == std::errc(),
                      "the program has '{}' for a number", text);
    return real;
  }

  Scalar read_number(const Json& json) const {
    if (json.at(0) != kComplexName) return read_argument(json).plain.as<Scalar>();
    const Json& parts = json.at(1);
    return std::complex(read_real(parts.at(0).get<std::string>()), read_real(parts.at(1).get<std::string>()));
  }

  Argument read_argument(const Json& json) const {
    const Json& value = json.at(1);
    switch (named<Kind>(kKindNames, json.at(0))) {
      case Kind::tensor: return {Kind::tensor, 1};
      case Kind::tensors: return {Kind::tensors, static_cast<uint32_t>(whole_number(value))};
      case Kind::boolean: return Argument(value.get<bool>());
      case Kind::integer: return Argument(whole_number(value));
      case Kind::large_integer: return Argument(Scalar(static_cast<uint64_t>(whole_number(value))));
      case Kind::real: return Argument(read_real(value.get<std::string>()));
      case Kind::size: return Argument(read_size(value));
      case Kind::sizes: return Argument(read_shape(value));
      case Kind::text: return Argument(std::string_view(value.get<std::string>()));
      case Kind::dtype: return Argument(dtype_named(value));
      case Kind::device: return Argument(named<Device>(kDeviceNames, value));
      case Kind::format: return Argument(named<MemoryFormat>(kFormatNames, value));
      default: return Argument(Arg());
    }
  }

  void read_instruction(const Json& json) {
    Instruction instruction{.in_place = json.at("in_place").get<bool>(), .grad_enabled = json.at("grad").get<bool>()};
    instruction.module_path = json.value("module", "");
    size_t tensors = 0;
    for (const Json& argument : json.at("arguments"))
      tensors += instruction.arguments.emplace_back(read_argument(argument)).tensor_count;
    const auto name = json.at("op").get<std::string>();
    const auto op = std::ranges::find_if(Op::all(), [&](const Op* each) {
      return each->name == name && !each->is_composite() && !each->is_bound_to_process &&
             each->params().size() == instruction.arguments.size();
    });
    check<ValueError>(
        op != Op::all().end(), "the program uses the op '{}', which this version of Pullback lacks", name);
    instruction.op = *op;
    for (const Json& value : json.at("operands")) instruction.operands.push_back(use(value));
    check<ValueError>(
        tensors == instruction.operands.size(), "the program gives '{}' the wrong number of tensors", name);
    for (const Json& value : json.at("results")) instruction.results.push_back(value == kNone ? kNone : define(value));
    program_.instructions.push_back(std::move(instruction));
  }

  Program program_;
  std::map<std::string, SymInt> symbols_;
  std::map<int64_t, int32_t> values_;
};

}  // namespace

std::string to_json(const Program& program) {
  Json json{{"symbols", Json::object()}, {"stored", program.stored}, {"outputs", program.outputs}};
  for (const char* list : {"inputs", "guards", "numbers", "instructions"}) json[list] = Json::array();
  for (const Program::Input& input : program.inputs) {
    json["inputs"].push_back(
        {{"value", input.value}, {"dtype", to_string(input.dtype)}, {"shape", shape_json(input.shape)}});
    for (const SymInt size : input.shape) {
      if (size.is_symbolic()) json["symbols"][size.expression().name] = size.expression().example;
    }
  }
  for (const auto& [op, left, right, holds] : program.guards) {
    json["guards"].push_back(
        Json::array({kOperatorNames[static_cast<size_t>(op)], size_json(left), size_json(right), holds}));
  }
  for (const auto& [value, number] : program.numbers)
    json["numbers"].push_back(Json::array({value, number_json(number)}));
  for (const Instruction& instruction : program.instructions) {
    check<NotImplementedError>(
        !instruction.op->is_bound_to_process, "cannot save a program that holds a {}, which only this process can run",
        instruction.op->public_name());
    Json arguments = Json::array();
    for (const Argument& argument : instruction.arguments) arguments.push_back(argument_json(argument));
    json["instructions"].push_back(
        {{"op", instruction.op->name},
         {"arguments", arguments},
         {"operands", instruction.operands},
         {"results", instruction.results},
         {"in_place", instruction.in_place},
         {"grad", instruction.grad_enabled},
         {"module", instruction.module_path}});
  }
  return json.dump();
}

Program program_from_json(std::string_view text) {
  try {
    return ProgramReader().read(Json::parse(text));
  } catch (const Json::exception& error) {
    fail<ValueError>("the program is malformed: {}", io::json_error_cause(error));
  }
}

}  // namespace pullback::detail::exported
