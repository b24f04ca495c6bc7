#include "pullback/distributed/collectives/buffers.h"

#include "pullback/core/op/kernel_support.h"

namespace pullback::distributed::detail {

using pullback::detail::copy_elements, pullback::detail::plain_view;

Tensor Buffers::hold(const Tensor& tensor) { return held_.emplace_back(plain_view(tensor, tensor.geometry())); }

Tensor Buffers::fresh(ShapeRef shape, DType dtype) {
  return held_.emplace_back(pullback::detail::allocate_tensor(shape.copy(), {}, dtype, Device::cpu));
}

Tensor Buffers::readable(const Tensor& tensor, std::optional<DType> dtype) {
  return hold(pullback::detail::packed(tensor, dtype.value_or(tensor.dtype())));
}

Tensor Buffers::writable(const Tensor& target, bool is_read, std::optional<DType> dtype) {
  const DType wanted = dtype.value_or(target.dtype());
  if (target.is_contiguous() && wanted == target.dtype()) return hold(target);
  return copies_.emplace_back(hold(target), is_read ? readable(target, wanted) : fresh(target.shape(), wanted)).second;
}

void Buffers::keep(const Tensor& target, const Tensor& source) {
  const Tensor whole = readable(source);
  copies_.emplace_back(
      hold(target),
      plain_view(whole, {target.shape().copy(), contiguous_strides(target.shape()), whole.geometry().offset}));
}

void Buffers::finish() const {
  for (const auto& [target, source] : copies_) copy_elements(target, source);
}

}  // namespace pullback::distributed::detail
