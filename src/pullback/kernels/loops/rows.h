// Operands whose rows are contiguous but lie anywhere, such as the slices of a wider tensor.
#pragma once

#include <array>
#include <cstdint>

#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

/// An operand with a stride for each axis of a shape. The stride of the last axis is 1.
template <class T>
struct StridedRows {
  const T* data;
  const int64_t* strides;
};

/// The shortest nest that walks `shape` in row-major order. Its offsets are those of the operands, in their order.
template <class... T>
LoopNest row_major_nest(Extents shape, const StridedRows<T>&... operands) {
  LoopNest nest = make_nest(shape, std::array{operands.strides...});
  merge_loops(nest, 1);
  return nest;
}

/// Calls `body(point, offsets)` for each of the points [begin, end) of a nest.
template <class Body>
void for_each_point(const LoopNest& nest, int64_t begin, int64_t end, const Body& body) {
  int64_t point = begin;
  for_each_run(nest, begin, end, [&](Offsets offsets, int64_t count) {
    for (; count > 0; --count, ++point) {
      body(point, offsets);
      for (size_t k = 0; k < kMostOperands; ++k) offsets[k] += nest.front().strides[k];
    }
  });
}

}  // namespace pullback::kernels
