// The contiguous memory through which a collective reads and writes its tensors.
#pragma once

#include <span>

#include "pullback/core/tensor.h"

namespace pullback::distributed::detail {

/// Keeps all memory that it hands out alive. It holds aliases without Python objects, because a communication thread
/// may be the one that releases them.
class Buffers {
 public:
  /// The tensor itself if it is contiguous and has that dtype, and otherwise a copy.
  Tensor readable(const Tensor& tensor, std::optional<DType> dtype = {});
  /// Memory whose contents `finish` leaves in `target`. If `is_read`, it starts with the target's.
  Tensor writable(const Tensor& target, bool is_read, std::optional<DType> dtype = {});
  Tensor fresh(ShapeRef shape, DType dtype);
  /// Has `finish` copy `source` to `target`, which has as many elements. This is for data that stays on this rank.
  void keep(const Tensor& target, const Tensor& source);

  void finish() const;

 private:
  Tensor hold(const Tensor& tensor);

  Tensors held_;
  std::vector<std::pair<Tensor, Tensor>> copies_;  ///< Each target and its source.
};

inline std::span<std::byte> byte_span(const Tensor& contiguous) {
  return {static_cast<std::byte*>(contiguous.data_ptr()),
          static_cast<size_t>(contiguous.numel() * item_size(contiguous.dtype()))};
}

}  // namespace pullback::distributed::detail
