// The parts of the Tensor base type, which is written on the CPython API because every op makes an instance.
#pragma once

#include <vector>

#include "bindings/python.h"

namespace pullback::python {

using TypeSlots = std::vector<PyType_Slot>;

template <class Function>
void add_slot(TypeSlots& slots, int slot, Function* function) {
  slots.push_back({slot, reinterpret_cast<void*>(function)});
}

void add_operator_slots(TypeSlots& slots);
void add_subscript_slots(TypeSlots& slots);
void add_property_slots(TypeSlots& slots);
void add_methods(nb::handle type);

/// A tensor holding nested lists of numbers or tensors, or an array's elements.
Tensor tensor_from_data(nb::handle data, std::optional<DType> dtype);

}  // namespace pullback::python
