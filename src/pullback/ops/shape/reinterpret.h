// The memory of a tensor, read as other elements. Gradients do not pass through any of this.
#pragma once

#include "pullback/core/dispatch/recorder.h"
#include "pullback/core/op/op.h"

namespace pullback {

/// The same bytes as elements of `dtype`. The last axis grows or shrinks by the ratio of the item sizes.
Tensor reinterpret(const Tensor& input, DType dtype);

namespace detail {

/// A new leaf over any part of the storage of `tensor`. `geometry` counts elements of `dtype`, and is checked.
Tensor over_storage(const Tensor& tensor, DType dtype, Geometry geometry);

/// A new leaf over the storage of `tensor` from the same offset on. The storage grows if it must.
Tensor resized(const Tensor& tensor, ShapeRef shape, ShapeRef strides);

/// An external reference. It keeps a tensor's memory alive, and tells compiled code that the memory may be used without
/// an op.
class ExternalRef {
 public:
  explicit ExternalRef(const Tensor& tensor) : storage_(tensor.impl()->storage) {
    prepare_write(*storage_);
    ++storage_->capture().external_refs;
    storage_->pin();
    storage_->capture().has_new_external_ref = true;
  }
  ExternalRef(const ExternalRef&) = delete;
  ExternalRef& operator=(const ExternalRef&) = delete;
  ~ExternalRef() {
    storage_->unpin();
    --storage_->capture().external_refs;
  }

 private:
  Ref<Storage> storage_;
};

}  // namespace detail
}  // namespace pullback
