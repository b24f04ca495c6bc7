// Matches a Python call against an op's signature.
#pragma once

#include <forward_list>
#include <vector>

#include "bindings/python.h"
#include "pullback/core/op/op.h"

namespace pullback::python {

/// The arguments of a vectorcall: `values` holds the positional ones, and then one for each of the `keywords`.
struct PythonArgs {
  ListRef<PyObject*> values;
  PyObject* keywords;

  size_t keyword_count() const { return keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0; }
  ListRef<PyObject*> positional() const { return values.first(values.size() - keyword_count()); }
};

class ParsedArgs {
 public:
  /// Returns whether the call fits. If not, and `reason` is given, says why there.
  bool parse(const Op& op, PythonArgs given, std::string* reason = nullptr);

  Args args() const { return args_; }

  /// Set before parsing: a number may stand for any tensor.
  bool takes_numbers = false;

  // Keywords that no signature lists.
  nb::handle out;
  bool requires_grad = false;
  std::optional<MemoryFormat> memory_format;

 private:
  bool take_special_keyword(const Op& op, std::string_view name, nb::handle value);
  bool convert(const pullback::detail::Param& param, nb::handle value, Arg& arg);
  bool convert_tensor(const pullback::detail::Param& param, nb::handle value, Arg& arg);
  bool convert_scalar(const pullback::detail::Param& param, nb::handle value, Arg& arg);
  bool convert_tensors(nb::handle value, Arg& arg);
  bool convert_integers(ListRef<PyObject*> items, Arg& arg);
  Arg keep_number(const Operand& number);

  // The arguments point into these, which are reserved for the whole call before they are used.
  size_t param_count_ = 0;
  SmallVector<Arg, 8> args_;
  SmallVector<Tensor, 8> numbers_;
  SmallVector<Shape, 8> integer_lists_;
  SmallVector<Tensors, 8> tensor_lists_;
  std::forward_list<Scalar> complex_numbers_;
};

/// What factories use on this thread if they are given no device.
extern constinit thread_local Device default_device;

/// Also takes Python's `complex`, `float`, `int` and `bool`.
std::optional<DType> as_dtype(nb::handle object);

/// As in PyTorch, a plain tensor of several elements does not mix with a DTensor, though the library would take it as
/// replicated: in a script it is more often a local tensor by mistake.
void refuse_mixed_operands(const Op& op, Args args);

/// The inverse of parsing, for handlers written in Python.
nb::object to_python(const Arg& arg);

}  // namespace pullback::python
