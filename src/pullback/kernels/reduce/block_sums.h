// A sum over rows that does not depend on the number of threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "pullback/base/scratch.h"
#include "pullback/kernels/reduce/reduce.h"

namespace pullback::kernels {

/// A parameter's gradient as one partial sum for each block of rows, so that threads need not share one.
template <class T>
class BlockSums {
 public:
  /// Does nothing if `total` is null.
  BlockSums(int64_t blocks, int64_t width, T* total)
      : blocks_(blocks), width_(width), total_(total), sums_(total != nullptr ? blocks * width : 0) {}

  T* start_block(int64_t block) const {
    if (total_ == nullptr) return nullptr;
    T* sum = sums_.data() + block * width_;
    std::fill_n(sum, width_, T{0});
    return sum;
  }

  void add_up() const {
    if (total_ == nullptr) return;
    const std::array<int64_t, 2> total_strides = {0, 1};
    const std::array<int64_t, 2> sum_strides = {width_, 1};
    reduce(Reduction::sum, std::array{blocks_, width_}, {total_, dtype_of<T>, total_strides.data()},
           {sums_.data(), dtype_of<T>, sum_strides.data()});
  }

 private:
  int64_t blocks_;
  int64_t width_;
  T* total_;
  Scratch<T> sums_;
};

}  // namespace pullback::kernels
