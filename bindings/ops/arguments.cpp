#include "bindings/ops/arguments.h"

#include "bindings/casters.h"
#include "pullback/core/generator.h"

namespace pullback::python {
namespace {

using pullback::detail::ParamType, pullback::detail::Param;

ListRef<PyObject*> items_of(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

std::string_view text_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* letters = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (letters == nullptr) throw nb::python_error();
  return {letters, static_cast<size_t>(size)};
}

/// PyTorch also takes NumPy's spelling of these.
std::string_view standard_name(std::string_view keyword) {
  if (keyword == "axis") return "dim";
  return keyword == "keepdims" ? "keepdim" : keyword;
}

template <class T>
bool store(const std::optional<T>& value, Arg& arg) {
  arg = value;
  return value.has_value();
}

template <class... Values>
bool refuse(std::string* reason, fmt::format_string<const Values&...> format, const Values&... values) {
  if (reason != nullptr) *reason = fmt::vformat(format, fmt::make_format_args(values...));
  return false;
}

}  // namespace

constinit thread_local Device default_device = Device::cpu;

std::optional<DType> as_dtype(nb::handle object) {
  if (const auto known = as_constant<DType>(object, registered.dtypes)) return known;
  if (object.is(&PyFloat_Type)) return DType::float64;
  if (object.is(&PyComplex_Type)) return DType::complex128;
  if (object.is(&PyLong_Type)) return DType::int64;
  return object.is(&PyBool_Type) ? std::optional(DType::boolean) : std::nullopt;
}

bool ParsedArgs::parse(const Op& op, PythonArgs given, std::string* reason) {
  const std::vector<Param>& params = op.params();
  param_count_ = params.size();
  args_.resize(params.size());
  uint32_t filled = 0;
  const auto fill = [&](size_t position, nb::handle value) {
    filled |= 1U << position;
    const Param& param = params[position];
    return convert(param, value, args_[position]) ||
           refuse(reason, "argument '{}' must be {}, not {}", param.name, param.type_name, class_name(value));
  };

  const ListRef<PyObject*> positional = given.positional();
  for (size_t i = 0; i < positional.size(); ++i) {
    if (i >= params.size() || params[i].keyword_only)
      return refuse(reason, "takes {} positional arguments but {} were given", i, positional.size());
    if (params[i].variadic && positional.size() > i + 1) {
      if (!convert_integers(positional.from(i), args_[i]))
        return refuse(reason, "argument '{}' must be integers", params[i].name);
      filled |= 1U << i;
      break;
    }
    if (!fill(i, positional[i])) return false;
  }
  for (size_t i = 0; i < given.keyword_count(); ++i) {
    const std::string_view name = standard_name(text_of(PyTuple_GET_ITEM(given.keywords, i)));
    const nb::handle value = given.values[positional.size() + i];
    const size_t position = std::ranges::find(params, name, &Param::name) - params.begin();
    if (position == params.size()) {
      if (!take_special_keyword(op, name, value))
        return refuse(reason, "got an unexpected keyword argument '{}'", name);
    } else if ((filled >> position & 1U) != 0) {
      return refuse(reason, "got multiple values for argument '{}'", name);
    } else if (!fill(position, value)) {
      return false;
    }
  }
  for (size_t i = 0; i < params.size(); ++i) {
    if ((filled >> i & 1U) != 0) continue;
    const std::optional<Arg>& fallback = params[i].default_value;
    if (!fallback) return refuse(reason, "missing required argument '{}'", params[i].name);
    args_[i] =
        params[i].type == ParamType::operand && !fallback->is_none() ? keep_number(fallback->as<Scalar>()) : *fallback;
  }
  if (default_device != Device::cpu && params[0].type > ParamType::written) [[unlikely]] {
    for (size_t i = 0; i < params.size(); ++i) {
      if (params[i].type == ParamType::device && args_[i].is_none()) args_[i] = default_device;
    }
  }
  return true;
}

bool ParsedArgs::take_special_keyword(const Op& op, std::string_view name, nb::handle value) {
  if (name == "out") {
    if (!value.is_none()) out = value;
    return true;
  }
  if (std::ranges::find(op.params(), ParamType::device, &Param::type) == op.params().end()) return false;
  if (name == "requires_grad") {
    check<TypeError>(value.is_none() || PyBool_Check(value.ptr()), "{}() argument 'requires_grad' must be bool, not {}",
                     op.name, class_name(value));
    requires_grad = value.is(Py_True);
    return true;
  }
  if (name == "memory_format" && (op.name == "empty" || op.name.ends_with("_like"))) {
    memory_format = as_constant<MemoryFormat>(value, registered.formats);
    check(
        op.name != "empty" || memory_format != MemoryFormat::preserve, "empty: there is no memory format to preserve");
    return memory_format || value.is_none();
  }
  if (name == "layout") {
    check<NotImplementedError>(
        value.is_none() || value.is(registered.layouts[0]), "{}: only the strided layout is supported", op.name);
  }
  return name == "layout" || name == "pin_memory";
}

bool ParsedArgs::convert(const Param& param, nb::handle value, Arg& arg) {
  if (value.is_none()) {
    arg = {};
    return param.optional;
  }
  switch (param.type) {
    case ParamType::tensor:
    case ParamType::operand: return convert_tensor(param, value, arg);
    case ParamType::tensors:
    case ParamType::written: return convert_tensors(value, arg);
    case ParamType::scalar:
    case ParamType::real: return convert_scalar(param, value, arg);
    case ParamType::integer: return store(as_symbolic_size(value), arg) || store(as_integer(value), arg);
    case ParamType::axis: return store(as_integer(value), arg);
    case ParamType::integers:
    case ParamType::axes:
    case ParamType::shape:
      return is_list_or_tuple(value) ? convert_integers(items_of(value), arg) : convert_integers({value.ptr()}, arg);
    case ParamType::boolean:
      return store(PyBool_Check(value.ptr()) ? std::optional(value.is(Py_True)) : std::nullopt, arg);
    case ParamType::text:
      return store(PyUnicode_Check(value.ptr()) ? std::optional(text_of(value)) : std::nullopt, arg);
    case ParamType::dtype: return store(as_dtype(value), arg);
    case ParamType::device: return store(as_device(value), arg);
    case ParamType::format: return store(as_constant<MemoryFormat>(value, registered.formats), arg);
    case ParamType::generator: break;
  }
  Generator* generator = nullptr;
  const bool fits = nb::try_cast(nb::getattr(value, "_native", value), generator);
  arg = generator;
  return fits;
}

bool ParsedArgs::convert_tensor(const Param& param, nb::handle value, Arg& arg) {
  if (is_tensor(value)) {
    arg = tensor_in(value);
    return true;
  }
  if (param.type != ParamType::operand && !takes_numbers) return false;
  if (const std::optional<SymInt> size = as_symbolic_size(value)) {
    arg = keep_number(*size);
    return true;
  }
  const std::optional<Scalar> number = as_number(value);
  if (number) arg = keep_number(*number);
  return number.has_value();
}

bool ParsedArgs::convert_scalar(const Param& param, nb::handle value, Arg& arg) {
  const std::optional<Scalar> number = as_number(value);
  if (!number || !is_complex(number->dtype())) return store(number, arg);
  arg = complex_numbers_.emplace_front(*number);
  return param.type == ParamType::scalar;
}

bool ParsedArgs::convert_tensors(nb::handle value, Arg& arg) {
  if (!is_list_or_tuple(value) || !std::ranges::all_of(items_of(value), is_tensor)) return false;
  tensor_lists_.reserve(param_count_);
  Tensors& tensors = tensor_lists_.emplace_back();
  for (PyObject* item : items_of(value)) tensors.push_back(tensor_in(item));
  arg = TensorList(tensors);
  return true;
}

bool ParsedArgs::convert_integers(ListRef<PyObject*> items, Arg& arg) {
  integer_lists_.reserve(param_count_);
  Shape& list = integer_lists_.emplace_back();
  for (PyObject* item : items) {
    const std::optional<SymInt> size = as_size(item);
    if (!size) return false;
    list.push_back(*size);
  }
  arg = list;
  return true;
}

Arg ParsedArgs::keep_number(const Operand& number) {
  numbers_.reserve(param_count_);
  return numbers_.emplace_back(*number);
}

nb::object to_python(const Arg& arg) {
  switch (arg.kind()) {
    case Arg::Kind::none: return nb::none();
    case Arg::Kind::tensor: {
      const std::optional<Scalar> number = pullback::detail::number_in(arg.as<Tensor>());
      return number ? to_python(*number) : wrap(arg.as<Tensor>());
    }
    case Arg::Kind::tensors: return nb::list(to_tuple(arg.tensors()));
    case Arg::Kind::sizes: return nb::list(to_size(arg.as<ShapeRef>()));
    case Arg::Kind::dtype: return nb::cast(arg.as<DType>());
    case Arg::Kind::device: return nb::cast(arg.as<Device>());
    case Arg::Kind::format: return nb::cast(arg.as<MemoryFormat>());
    case Arg::Kind::generator: return nb::cast(arg.as<Generator*>(), nb::rv_policy::reference);
    case Arg::Kind::text: return nb::str(arg.as<std::string_view>().data(), arg.as<std::string_view>().size());
    default: return to_python(arg.as<Scalar>());
  }
}

}  // namespace pullback::python
