// `tensor[...]`, read and written, and `len`.
#include "bindings/core/tensor_type.h"
#include "bindings/ops/callable.h"
#include "pullback/ops/index/subscript.h"

namespace pullback::python {
namespace {

using Subscripts = SmallVector<Subscript, 4>;

std::optional<SymInt> slice_bound(nb::handle bound) {
  if (bound.is_none()) return std::nullopt;
  if (const std::optional<SymInt> size = as_symbolic_size(bound)) return size;
  // Python clamps a bound that is too large for the machine, and so does this.
  const Py_ssize_t value = PyNumber_AsSsize_t(bound.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Subscript parse_subscript(nb::handle item) {
  if (is_tensor(item)) {
    const Tensor& tensor = tensor_in(item);
    const bool is_position = tensor.dim() == 0 && !tensor.impl()->wrapper && tensor.device() == Device::cpu &&
                             tensor.dtype() != DType::uint8 && kind_of(tensor.dtype()) == DTypeKind::integer;
    return is_position ? Subscript(SymInt(*as_integer(item))) : Subscript(tensor);
  }
  if (const std::optional<SymInt> position = as_size(item)) return *position;
  if (PySlice_Check(item.ptr())) {
    const auto* range = reinterpret_cast<PySliceObject*>(item.ptr());
    return Slice{slice_bound(range->start), slice_bound(range->stop), slice_bound(range->step).value_or(1)};
  }
  if (item.is_none()) return NewAxis{};
  if (item.is(Py_Ellipsis)) return Ellipsis{};
  check<IndexError>(
      PyBool_Check(item.ptr()) || (PySequence_Check(item.ptr()) != 0 && !PyUnicode_Check(item.ptr())),
      "only integers, slices, ellipsis, None and integer or boolean tensors and lists are valid indices (got {})",
      class_name(item));
  const Tensor positions = tensor_from_data(item, {});
  return positions.numel() == 0 ? positions.to(DType::int64) : positions;
}

/// PyTorch keeps NumPy's old rule that a short list which holds anything but numbers is read as a tuple of subscripts.
bool stands_for_tuple(nb::handle key) {
  constexpr Py_ssize_t kLongestTuple = 31;
  if (!PyList_Check(key.ptr()) || PyList_GET_SIZE(key.ptr()) > kLongestTuple) return false;
  return std::any_of(key.begin(), key.end(), [](nb::handle item) {
    return is_tensor(item) || PySequence_Check(item.ptr()) != 0 || PySlice_Check(item.ptr()) || item.is_none() ||
           item.is(Py_Ellipsis);
  });
}

Subscripts parse_subscripts(nb::handle key) {
  if (!PyTuple_Check(key.ptr()) && !stands_for_tuple(key)) return {parse_subscript(key)};
  Subscripts subscripts;
  for (const nb::handle item : key) subscripts.push_back(parse_subscript(item));
  return subscripts;
}

nb::object call_overridden(const char* method, ListRef<PyObject*> args) {
  return call_torch_function(nb::handle(reinterpret_cast<PyObject*>(registered.tensor)).attr(method), {args, nullptr});
}

PyObject* get_subscript(PyObject* self, PyObject* key) {
  return guarded([&] {
    if (is_overridden({self, key})) return call_overridden("__getitem__", {self, key});
    return wrap(get_item(tensor_in(self), parse_subscripts(key)));
  });
}

int set_subscript(PyObject* self, PyObject* key, PyObject* value) {
  return guarded(-1, [&] {
    check<TypeError>(value != nullptr, "Tensor does not support deleting items");
    if (is_overridden({self, key, value})) {
      call_overridden("__setitem__", {self, key, value});
    } else if (is_tensor(value)) {
      set_item(tensor_in(self), parse_subscripts(key), tensor_in(value));
    } else {
      const std::optional<Scalar> number = as_number(value);
      check<TypeError>(number.has_value(), "can't assign a {} to a Tensor", class_name(value));
      set_item(tensor_in(self), parse_subscripts(key), *number);
    }
    return 0;
  });
}

Py_ssize_t tensor_length(PyObject* self) {
  return guarded(Py_ssize_t{-1}, [&] {
    check<TypeError>(tensor_in(self).dim() > 0, "len() of a 0-d tensor");
    return tensor_in(self).size(0);
  });
}

}  // namespace

void add_subscript_slots(TypeSlots& slots) {
  add_slot(slots, Py_mp_subscript, get_subscript);
  add_slot(slots, Py_mp_ass_subscript, set_subscript);
  add_slot(slots, Py_mp_length, tensor_length);
}

}  // namespace pullback::python
