#include "pullback/kernels/loops/loop_nest.h"

#include <utility>

namespace pullback::kernels {
namespace {

bool continues_loop(const Loop& inner, const Loop& outer) {
  for (size_t k = 0; k < kMostOperands; ++k) {
    if (outer.strides[k] != inner.strides[k] * inner.size) return false;
  }
  return true;
}

}  // namespace

LoopNest make_nest(Extents shape, std::span<const int64_t* const> strides) {
  LoopNest nest;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    Loop& loop = nest.emplace_back(Loop{.size = shape[axis]});
    for (size_t k = 0; k < strides.size(); ++k) loop.strides[k] = strides[k][axis];
  }
  return nest;
}

void sort_loops(LoopNest& nest, size_t operand) {
  // A stride of 0 wraps round to the largest key. Insertion is stable, and a nest is short and usually in order.
  const auto key = [&](size_t loop) { return static_cast<uint64_t>(nest[loop].strides[operand] - 1); };
  for (size_t i = 1; i < nest.size(); ++i) {
    for (size_t j = i; j > 0 && key(j) < key(j - 1); --j) std::swap(nest[j], nest[j - 1]);
  }
}

void merge_loops(LoopNest& nest, size_t least) {
  for (size_t i = nest.size(); i-- > 1;) {
    if (continues_loop(nest[i - 1], nest[i])) {
      nest[i - 1].size *= nest[i].size;
      nest.erase(&nest[i]);
    }
  }
  if (nest.size() < least) nest.resize(least);
}

int64_t count_points(const LoopNest& nest) {
  int64_t points = 1;
  for (const Loop& loop : nest) points *= loop.size;
  return points;
}

}  // namespace pullback::kernels
