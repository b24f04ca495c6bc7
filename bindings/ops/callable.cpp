#include "bindings/ops/callable.h"

#include <structmember.h>

#include <map>

#include "bindings/casters.h"
#include "pullback/autograd/history.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/shape/reinterpret.h"
#include "pullback/sym/shape_math.h"

namespace pullback::python {
namespace {

using pullback::detail::ParamType, pullback::detail::Param;

struct Overload {
  const Op* op;
  bool in_place;
};

struct Overloads {
  std::string name;
  std::vector<Overload> list;
  bool returns_numbers = false;  ///< As handlers of `__torch_dispatch__` expect.
};

struct CallableObject {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  const Overloads* overloads;
};

const Overloads& overloads_of(nb::handle callable) {
  return *reinterpret_cast<CallableObject*>(callable.ptr())->overloads;
}

/// Refuses the destinations that PyTorch's kernels could not write to, so that a program means the same on both.
void check_destination(const Op& op, Args args, const Tensor& target, const Tensor& result) {
  const auto is_among = [&](ListRef<std::string_view> names) { return names.contains(op.name); };
  const bool exact =
      is_among({"amax", "amin", "aminmax", "argmax", "argmin", "bmm", "complex", "cummax", "cummin", "gather",
                "index_select", "kthvalue", "mm", "mode", "multinomial", "polar", "sort", "topk"});
  const bool fits_any_dtype = op.name == "bernoulli";
  check(exact ? result.dtype() == target.dtype() : fits_any_dtype || can_cast(result.dtype(), target.dtype()),
        "{}: result type {} can't be cast to the desired output type {}", op.name, result.dtype(), target.dtype());
  for (int64_t axis = 0; target.sym_numel() > 0 && axis < target.dim(); ++axis) {
    check(target.shape(axis) == 1 || target.geometry().strides[axis] != 0,
          "{}: more than one element of out refers to a single memory location", op.name);
  }
  if (!is_among({"cat", "gather", "index_select", "kthvalue", "masked_select", "take"})) return;
  const auto overlaps = [&](size_t, const Tensor& input) {
    const Geometry &read = input.geometry(), &written = target.geometry();
    return input.is_same(target) ||
           (input.impl()->storage == target.impl()->storage && input.is_contiguous() && target.is_contiguous() &&
            std::max(read.offset, written.offset) <
                std::min(read.offset + input.sym_numel(), written.offset + result.sym_numel()));
  };
  check(!any_tensor(args, overlaps), "{}: out shares memory with an input; clone() one of them first", op.name);
}

/// `out=`: resizes each destination to fit, and copies.
void write_to_out(const Op& op, Args args, TensorList results, nb::handle out) {
  Tensors targets;
  check<TypeError>((is_tensor(out) ? nb::try_cast(nb::make_tuple(out), targets) : nb::try_cast(out, targets)) &&
                       targets.size() == results.size(),
                   "{}: out must be {} tensor(s)", op.name, results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &target = all_defined(targets)[i], &result = results[i];
    check(!result.requires_grad() && !(target.requires_grad() && is_grad_enabled()),
          "{}(): functions with out=... arguments don't support automatic differentiation, but one of the arguments "
          "requires grad",
          op.name);
    check_destination(op, args, target, result);
    if (target.shape() != result.shape()) {
      if (target.impl()->storage->bytes() == 0) {
        autograd::set_data(target, empty(result.shape(), target.options()));
      } else {
        autograd::detail::become_view(
            target, pullback::detail::resized(target, result.shape(), contiguous_strides(result.shape())));
      }
    }
    target.copy_(result);
  }
}

nb::object finish_call(const Overloads& overloads, const Op& op, Tensors results, const ParsedArgs& parsed) {
  if (parsed.memory_format) results[0] = to(results[0], {}, *parsed.memory_format);
  if (parsed.out) {
    write_to_out(op, parsed.args(), results, parsed.out);
    return nb::borrow(parsed.out);
  }
  if (!op.returns_tuple && results.size() == 1) {
    Tensor& result = results[0];
    if (result.defined() && result.impl()->is_number) [[unlikely]] {
      const Scalar number = *pullback::detail::number_in(result);
      return overloads.returns_numbers ? to_python(number) : wrap(full({}, number));
    }
    if (parsed.requires_grad) result.requires_grad_();
    return wrap(std::move(result));
  }
  if (op.result_names.empty()) return to_tuple(results);
  return registered.overrides.attr("_named_result")(
      std::string(op.name), std::string(op.result_names), to_tuple(results));
}

[[noreturn]] void explain_mismatch(const Overloads& overloads, PythonArgs args) {
  std::string message = overloads.name + "() received an invalid combination of arguments. It takes:";
  for (const Overload& overload : overloads.list) {
    std::string reason = "the first argument must be a Tensor";
    ParsedArgs().parse(*overload.op, args, &reason);
    if (overloads.list.size() == 1) fail<TypeError>("{}() {}", overloads.name, reason);
    message += fmt::format("\n * ({})\n     {}", overload.op->signature, reason);
  }
  throw TypeError(message);
}

PyObject* call_op(PyObject* self, PyObject* const* values, size_t count, PyObject* keywords) {
  return guarded([&] {
    const size_t named = keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0;
    const PythonArgs args{ListRef<PyObject*>(values, PyVectorcall_NARGS(count) + named), keywords};
    nb::object result = try_call(self, args);
    if (!result) explain_mismatch(overloads_of(self), args);
    return result;
  });
}

PyObject* bind_to_tensor(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

PyObject* callable_name(PyObject* self, void* /*closure*/) {
  return PyUnicode_FromString(overloads_of(self).name.c_str());
}
PyObject* callable_repr(PyObject* self) { return PyUnicode_FromFormat("<op %s>", overloads_of(self).name.c_str()); }

std::string result_text(const Op& op) {
  if (!op.result_names.empty()) return fmt::format("({})", op.result_names);
  return op.returns_tuple ? "Tensor[]" : "Tensor";
}

/// One line for each overload. `tools/op_stubs.py` makes the type stubs from these.
PyObject* callable_doc(PyObject* self, void* /*closure*/) {
  return guarded([&] {
    std::string text;
    for (const Overload& overload : overloads_of(self).list)
      text += fmt::format("{}({}) -> {}\n", overloads_of(self).name, overload.op->signature, result_text(*overload.op));
    return nb::cast(text);
  });
}

/// A method binds to the tensor that it is looked up on; a function, like any built-in, does not.
PyTypeObject* make_callable_type(bool method) {
  static std::array<PyMemberDef, 2> members = {
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(CallableObject, vectorcall), READONLY}}};
  static std::array<PyGetSetDef, 4> properties = {
      {{"__name__", callable_name}, {"__qualname__", callable_name}, {"__doc__", callable_doc}}};
  std::array<PyType_Slot, 6> slots = {
      {{Py_tp_members, members.data()},
       {Py_tp_getset, properties.data()},
       {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
       {Py_tp_repr, reinterpret_cast<void*>(callable_repr)}}};
  if (method) slots[4] = {Py_tp_descr_get, reinterpret_cast<void*>(bind_to_tensor)};
  const auto flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                     Py_TPFLAGS_DISALLOW_INSTANTIATION | (method ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
  PyType_Spec spec{method ? "pullback._C.OpMethod" : "pullback._C.OpFunction", sizeof(CallableObject), 0,
                   static_cast<unsigned>(flags), slots.data()};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

nb::object make_callable(PyTypeObject* type, const Overloads& overloads) {
  nb::object callable = checked(type->tp_alloc(type, 0));
  auto& object = *reinterpret_cast<CallableObject*>(callable.ptr());
  object.vectorcall = call_op;
  object.overloads = &overloads;
  return callable;
}

using OverloadTable = std::map<std::string, Overloads>;

void add_overloads(OverloadTable& table, std::string_view name, const Op& op, bool in_place_form,
                   bool returns_numbers) {
  for (const bool in_place : {false, true}) {
    if (in_place && !in_place_form) continue;
    const std::string key = std::string(name) + (in_place ? "_" : "");
    table.try_emplace(key, Overloads{key, {}, returns_numbers}).first->second.list.push_back({&op, in_place});
  }
}

/// A leading underscore hides a primitive, except as part of the prefix of a function of `special`.
bool checks_its_arguments(const Op& op) {
  return op.is_composite() || !op.name.starts_with('_') || op.name.starts_with("_special_");
}

bool is_method(const Overloads& overloads) {
  const Op& op = *overloads.list[0].op;
  const Param& first = op.params()[0];
  return !op.is_layer && !op.name.starts_with('_') && first.name == "input" &&
         (first.type == ParamType::tensor || first.type == ParamType::operand);
}

}  // namespace

nb::handle method_named(const char* name) {
  return nb::getattr(reinterpret_cast<PyObject*>(registered.tensor_base), name).release();
}

nb::object try_call(nb::handle callable, PythonArgs args) {
  if (is_overridden(args.values)) [[unlikely]] {
    return call_torch_function(callable, args);
  }
  const Overloads& overloads = overloads_of(callable);
  for (const auto& [op, in_place] : overloads.list) {
    ParsedArgs parsed;
    parsed.takes_numbers = overloads.returns_numbers && op->is_pointwise;
    if (!parsed.parse(*op, args) || (in_place && parsed.args()[0].as<Tensor>().impl()->is_number)) continue;
    check<TypeError>(!in_place || !parsed.out, "{}() got an unexpected keyword argument 'out'", overloads.name);
    if (registered.dtensor != nullptr) refuse_mixed_operands(*op, parsed.args());
    return finish_call(overloads, *op, dispatch({*op, parsed.args(), in_place}), parsed);
  }
  return {};
}

void bind_ops(nb::module_& module) {
  // `ops` is what the package calls. `aten` adds the primitives, which trust their arguments, after the checked forms.
  static OverloadTable ops, aten;
  for (const bool checked_forms : {true, false}) {
    for (const Op* op : Op::all()) {
      if (checked_forms != checks_its_arguments(*op)) continue;
      if (checked_forms) add_overloads(ops, op->name, *op, op->has_in_place_form && !op->name.starts_with('_'), false);
      add_overloads(aten, op->public_name(), *op, op->has_in_place_form, true);
    }
  }

  PyTypeObject* function_type = make_callable_type(false);
  PyTypeObject* method_type = make_callable_type(true);
  const nb::module_ functions = module.def_submodule("ops");
  nb::list layers;
  for (const auto& [name, overloads] : ops) {
    nb::setattr(functions, name.c_str(), make_callable(function_type, overloads));
    if (is_method(overloads))
      nb::setattr(
          reinterpret_cast<PyObject*>(registered.tensor_base), name.c_str(), make_callable(method_type, overloads));
    if (overloads.list[0].op->is_layer) layers.append(name);
  }
  nb::dict dispatched;
  for (const auto& [name, overloads] : aten) dispatched[name.c_str()] = make_callable(function_type, overloads);
  nb::set aliasing;
  const nb::dict result_names;
  for (const Op* op : Op::all()) {
    if (op->is_view() || op->writes_arguments()) aliasing.add(std::string(op->public_name()));
    if (!op->result_names.empty()) result_names[std::string(op->public_name()).c_str()] = std::string(op->result_names);
  }
  module.attr("_layer_names") = layers;
  module.attr("_result_names") = result_names;
  module.attr("_aliasing_names") = aliasing;
  module.attr("_aten") = dispatched;
}

}  // namespace pullback::python
