// `SymInt`: a size that is an expression, as code sees it while it is being exported.
#include "bindings/casters.h"

namespace pullback::python {
namespace {

struct SymbolicSize {
  SymInt size;
};

/// Python's `//` and `%`. They are SymInt's own unless a side is negative.
SymInt floor_quotient(SymInt a, SymInt b) {
  if (b == 0) {
    PyErr_SetString(PyExc_ZeroDivisionError, "integer division or modulo by zero");
    throw nb::python_error();
  }
  return (a >= 0 && b > 0) || a % b == 0 || (a < 0) == (b < 0) ? a / b : a / b - 1;
}

using SizeClass = nb::class_<SymbolicSize>;

/// If the other operand is not an integer, the size acts as its example value, which adds a guard that fixes it.
template <class Operation>
void add_size_operator(SizeClass& type, const std::string& name, bool reflected, Operation operation) {
  type.def(
      name.c_str(),
      [=](const SymbolicSize& self, nb::handle other) -> nb::object {
        if (is_tensor(other)) return nb::not_implemented();
        const std::optional<SymInt> size = as_size(other);
        if (!size && !PyFloat_Check(other.ptr())) return nb::not_implemented();
        if (!size) return nb::float_(static_cast<double>(self.size.value())).attr(name.c_str())(other);
        const auto result = reflected ? operation(*size, self.size) : operation(self.size, *size);
        if constexpr (std::is_same_v<decltype(result), const SymInt>) {
          return size_to_python(result);
        } else {
          return nb::cast(result);
        }
      },
      nb::arg().none());
}

template <class Operation>
void add_size_arithmetic(SizeClass& type, std::string_view name, Operation operation) {
  add_size_operator(type, fmt::format("__{}__", name), false, operation);
  add_size_operator(type, fmt::format("__r{}__", name), true, operation);
}

}  // namespace

nb::object size_to_python(SymInt size) {
  return size.is_symbolic() ? nb::cast(SymbolicSize{size}) : nb::int_(size.value());
}

std::optional<SymInt> as_symbolic_size(nb::handle object) {
  if (PyLong_Check(object.ptr()) || PyFloat_Check(object.ptr()) || !nb::isinstance<SymbolicSize>(object))
    return std::nullopt;
  return nb::cast<SymbolicSize>(object).size;
}

std::optional<SymInt> as_size(nb::handle object) {
  if (const std::optional<SymInt> size = as_symbolic_size(object)) return size;
  const std::optional<int64_t> integer = as_integer(object);
  return integer ? std::optional<SymInt>(*integer) : std::nullopt;
}

void bind_sym(nb::module_& module) {
  SizeClass type(module, "SymInt");
  add_size_arithmetic(type, "add", std::plus<SymInt>());
  add_size_arithmetic(type, "sub", std::minus<SymInt>());
  add_size_arithmetic(type, "mul", std::multiplies<SymInt>());
  add_size_arithmetic(type, "floordiv", floor_quotient);
  add_size_arithmetic(type, "mod", [](SymInt a, SymInt b) { return a - floor_quotient(a, b) * b; });
  add_size_arithmetic(type, "truediv", [](SymInt a, SymInt b) { return nb::int_(a.value()) / nb::int_(b.value()); });
  add_size_arithmetic(type, "pow", [](SymInt a, SymInt b) { return nb::int_(a.value()).attr("__pow__")(b.value()); });
  add_size_operator(type, "__eq__", false, std::equal_to<SymInt>());
  add_size_operator(type, "__ne__", false, std::not_equal_to<SymInt>());
  add_size_operator(type, "__lt__", false, std::less<SymInt>());
  add_size_operator(type, "__le__", false, std::less_equal<SymInt>());
  add_size_operator(type, "__gt__", false, std::greater<SymInt>());
  add_size_operator(type, "__ge__", false, std::greater_equal<SymInt>());
  type.def("__neg__", [](const SymbolicSize& self) { return size_to_python(-self.size); })
      .def("__bool__", [](const SymbolicSize& self) { return self.size != 0; })
      .def("__index__", [](const SymbolicSize& self) { return self.size.value(); })
      .def("__hash__", [](const SymbolicSize& self) { return self.size.value(); })
      .def("__repr__", [](const SymbolicSize& self) { return to_string(self.size); });
}

}  // namespace pullback::python
