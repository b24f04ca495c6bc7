// Working memory for kernels.
#pragma once

#include <cstdint>
#include <type_traits>

#include "pullback/base/allocator.h"

namespace pullback {

/// An uninitialised array that lives for one scope.
template <class T>
  requires std::is_trivially_copyable_v<T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(static_cast<size_t>(count) * sizeof(T)), data_(static_cast<T*>(detail::allocate(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { detail::deallocate(data_, bytes_); }

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  size_t bytes_;
  T* data_;
};

}  // namespace pullback
