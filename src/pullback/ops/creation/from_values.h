// Tensors that hold a copy of some numbers: `tensor({1.0F, 2.0F})`, `tensor({{1, 2}, {3, 4}})`, or `tensor(span)`.
//
// The dtype is that of the C++ type, unless the options name another.
#pragma once

#include <initializer_list>
#include <ranges>
#include <vector>

#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"

namespace pullback {
namespace detail {

/// The type of the numbers in lists that are nested to any depth, and that depth.
template <class T>
struct Nesting {
  using Number = T;
  static constexpr size_t kDepth = 0;
};
template <std::ranges::sized_range List>
struct Nesting<List> {
  using Inner = Nesting<std::ranges::range_value_t<List>>;
  using Number = typename Inner::Number;
  static constexpr size_t kDepth = Inner::kDepth + 1;
};

/// Appends the numbers of `list`, which lies along `axis`. The first list along an axis sets its size.
template <class List, class Numbers>
void gather_numbers(const List& list, size_t axis, Shape& shape, Numbers& numbers) {
  if (shape.size() == axis) shape.push_back(std::ranges::ssize(list));
  check<ValueError>(shape[axis] == std::ranges::ssize(list), "tensor: the lists along axis {} have {} and {} elements",
                    axis, shape[axis], std::ranges::ssize(list));
  for (const auto& item : list) {
    if constexpr (Nesting<List>::kDepth > 1) {
      gather_numbers(item, axis + 1, shape, numbers);
    } else {
      numbers.push_back(item);
    }
  }
}

}  // namespace detail

/// From a vector, an array or a span, or from such lists of lists.
template <std::ranges::sized_range List>
Tensor tensor(const List& values, TensorOptions options = {}) {
  using Number = typename detail::Nesting<List>::Number;
  constexpr size_t kDepth = detail::Nesting<List>::kDepth;
  if constexpr (kDepth == 1 && std::ranges::contiguous_range<List>) {
    return to(copy_of_memory(std::ranges::data(values), dtype_of<Number>, std::ranges::size(values)), options);
  } else {
    Shape shape;
    std::vector<std::conditional_t<std::is_same_v<Number, bool>, uint8_t, Number>> numbers;
    detail::gather_numbers(values, 0, shape, numbers);
    while (shape.size() < kDepth) shape.push_back(0);
    return to(copy_of_memory(numbers.data(), dtype_of<Number>, numbers.size()).view(shape), options);
  }
}

template <class T>
Tensor tensor(const std::vector<T>& values, TensorOptions options = {}) {
  return tensor(std::views::all(values), options);
}

// Braces do not deduce nested types, so each depth has an overload.

template <class T>
Tensor tensor(std::initializer_list<T> values, TensorOptions options = {}) {
  return tensor(std::views::all(values), options);
}
template <class T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> values, TensorOptions options = {}) {
  return tensor(std::views::all(values), options);
}
template <class T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<T>>> values,
              TensorOptions options = {}) {
  return tensor(std::views::all(values), options);
}

/// A tensor without axes.
template <class T>
  requires std::is_arithmetic_v<T>
Tensor tensor(T value, TensorOptions options = {}) {
  return tensor({value}, options).view({});
}

}  // namespace pullback
