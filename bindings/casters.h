// Teaches nanobind Pullback's value types. None stands for an undefined tensor, in lists and in results.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python.h"

namespace nanobind::detail {

template <>
struct type_caster<pullback::Tensor> {
  NB_TYPE_CASTER(pullback::Tensor, const_name("Tensor"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const bool is_tensor = pullback::python::is_tensor(source);
    if (is_tensor) value = pullback::python::tensor_in(source);
    return is_tensor;
  }

  static handle from_cpp(pullback::Tensor tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return pullback::python::guarded([&] { return pullback::python::wrap(std::move(tensor)); });
  }
};

template <>
struct type_caster<pullback::Tensors> {
  NB_TYPE_CASTER(pullback::Tensors, const_name("Sequence[Tensor | None]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!pullback::python::is_list_or_tuple(source)) return false;
    for (const handle item : source) {
      if (!item.is_none() && !pullback::python::is_tensor(item)) return false;
      value.push_back(item.is_none() ? pullback::Tensor() : pullback::python::tensor_in(item));
    }
    return true;
  }

  static handle from_cpp(const pullback::Tensors& tensors, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return pullback::python::guarded([&] { return pullback::python::to_tuple(tensors); });
  }
};

/// For an enum whose values are constants of the package.
template <class Enum, auto constants>
struct constant_caster {
  NB_TYPE_CASTER(Enum, const_name("object"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const auto found = pullback::python::as_constant<Enum>(source, pullback::python::registered.*constants);
    if (found) value = *found;
    return found.has_value();
  }

  static handle from_cpp(Enum constant, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return (pullback::python::registered.*constants)[static_cast<size_t>(constant)].inc_ref();
  }
};

template <>
struct type_caster<pullback::DType> : constant_caster<pullback::DType, &pullback::python::Registered::dtypes> {};
template <>
struct type_caster<pullback::Device> : constant_caster<pullback::Device, &pullback::python::Registered::devices> {};
template <>
struct type_caster<pullback::Layout> : constant_caster<pullback::Layout, &pullback::python::Registered::layouts> {};
template <>
struct type_caster<pullback::MemoryFormat>
    : constant_caster<pullback::MemoryFormat, &pullback::python::Registered::formats> {};

}  // namespace nanobind::detail

namespace pullback::python {

/// Refuses a list that holds None.
inline TensorList all_defined(const Tensors& tensors) {
  check<TypeError>(std::ranges::all_of(tensors, &Tensor::defined), "expected tensors, but got None");
  return tensors;
}

}  // namespace pullback::python
