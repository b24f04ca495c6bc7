// Python's operators on tensors. Each calls the op of the same meaning.
#include "bindings/core/tensor_type.h"
#include "bindings/ops/callable.h"

namespace pullback::python {
namespace {

/// An op's name as a template argument.
template <size_t N>
struct OpName {
  consteval OpName(const char (&name)[N]) { std::copy_n(name, N, letters); }
  char letters[N]{};
};

/// Tries again with a tensor in the place of a NumPy array.
nb::object call_with_arrays(nb::handle callable, ListRef<PyObject*> operands) {
  const auto is_array = [](PyObject* operand) { return std::string_view(class_name(operand)) == "numpy.ndarray"; };
  if (operands.size() != 2 || std::ranges::none_of(operands, is_array)) return nb::borrow(Py_NotImplemented);
  const auto convert = [&](PyObject* operand) {
    return is_array(operand) ? wrap(tensor_from_data(operand, {})) : nb::borrow(operand);
  };
  const nb::object left = convert(operands[0]), right = convert(operands[1]);
  nb::object result = try_call(callable, {{left.ptr(), right.ptr()}, nullptr});
  return result ? result : nb::borrow(Py_NotImplemented);
}

template <OpName name>
PyObject* call_operator(ListRef<PyObject*> operands) {
  return guarded([&] {
    static const nb::handle callable = method_named(name.letters);
    nb::object result = try_call(callable, {operands, nullptr});
    return result ? result : call_with_arrays(callable, operands);
  });
}

template <OpName name>
PyObject* unary_operator(PyObject* operand) {
  return call_operator<name>({operand});
}

template <OpName name>
PyObject* binary_operator(PyObject* left, PyObject* right) {
  return call_operator<name>({left, right});
}

template <OpName name>
PyObject* power_operator(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? call_operator<name>({base, exponent}) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare_tensors(PyObject* left, PyObject* right, int relation) {
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  constexpr std::array kRelations = {binary_operator<"lt">, binary_operator<"le">, binary_operator<"eq">,
                                     binary_operator<"ne">, binary_operator<"gt">, binary_operator<"ge">};
  return kRelations[relation](left, right);
}

int tensor_truth(PyObject* self) {
  return guarded(-1, [&] {
    const Tensor& tensor = tensor_in(self);
    check(tensor.sym_numel() == 1, "Boolean value of Tensor with {} is ambiguous",
          tensor.sym_numel() == 0 ? "no values" : "more than one value");
    return tensor.item<bool>() ? 1 : 0;
  });
}

}  // namespace

void add_operator_slots(TypeSlots& slots) {
  add_slot(slots, Py_nb_add, binary_operator<"add">);
  add_slot(slots, Py_nb_subtract, binary_operator<"sub">);
  add_slot(slots, Py_nb_multiply, binary_operator<"mul">);
  add_slot(slots, Py_nb_true_divide, binary_operator<"div">);
  add_slot(slots, Py_nb_floor_divide, binary_operator<"floor_divide">);
  add_slot(slots, Py_nb_remainder, binary_operator<"remainder">);
  add_slot(slots, Py_nb_power, power_operator<"pow">);
  add_slot(slots, Py_nb_matrix_multiply, binary_operator<"matmul">);
  add_slot(slots, Py_nb_and, binary_operator<"bitwise_and">);
  add_slot(slots, Py_nb_or, binary_operator<"bitwise_or">);
  add_slot(slots, Py_nb_xor, binary_operator<"bitwise_xor">);
  add_slot(slots, Py_nb_inplace_add, binary_operator<"add_">);
  add_slot(slots, Py_nb_inplace_subtract, binary_operator<"sub_">);
  add_slot(slots, Py_nb_inplace_multiply, binary_operator<"mul_">);
  add_slot(slots, Py_nb_inplace_true_divide, binary_operator<"div_">);
  add_slot(slots, Py_nb_inplace_floor_divide, binary_operator<"floor_divide_">);
  add_slot(slots, Py_nb_inplace_remainder, binary_operator<"remainder_">);
  add_slot(slots, Py_nb_inplace_power, power_operator<"pow_">);
  add_slot(slots, Py_nb_inplace_and, binary_operator<"bitwise_and_">);
  add_slot(slots, Py_nb_inplace_or, binary_operator<"bitwise_or_">);
  add_slot(slots, Py_nb_inplace_xor, binary_operator<"bitwise_xor_">);
  add_slot(slots, Py_nb_negative, unary_operator<"neg">);
  add_slot(slots, Py_nb_absolute, unary_operator<"abs">);
  add_slot(slots, Py_nb_invert, unary_operator<"bitwise_not">);
  add_slot(slots, Py_nb_bool, tensor_truth);
  add_slot(slots, Py_tp_richcompare, compare_tensors);
}

}  // namespace pullback::python
