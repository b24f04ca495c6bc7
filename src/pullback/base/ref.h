// Intrusive reference counting.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "pullback/base/allocator.h"

namespace pullback {

/// The base of objects held by `Ref`. An object is born with one reference.
///
/// An object may have a host object: an object of the host language (Python) that holds one of its references.
/// `shared_beyond_twin` is then called whenever that reference becomes, or stops being, the only one. This lets the
/// object keep its host object alive for exactly as long as C++ needs it.
class RefCounted : public detail::Pooled {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;
  virtual ~RefCounted() = default;

  uint32_t use_count() const { return count_.load(std::memory_order_acquire) & ~kHasTwin; }

  void retain() {
    if (count_.fetch_add(1, std::memory_order_relaxed) == (kHasTwin | 1)) shared_beyond_twin(true);
  }

  void release() {
    // Not even the sole owner may skip the atomic step: `try_retain` could be racing with it.
    const uint32_t before = count_.fetch_sub(1, std::memory_order_acq_rel);
    if (before == 1) {
      dispose();
    } else if (before == (kHasTwin | 2)) {
      shared_beyond_twin(false);
    }
  }

  /// Takes a reference unless the object is already being destroyed.
  bool try_retain() {
    uint32_t count = count_.load(std::memory_order_relaxed);
    while (count != 0 && !count_.compare_exchange_weak(count, count + 1)) {
    }
    if (count == (kHasTwin | 1)) shared_beyond_twin(true);
    return count != 0;
  }

  // For the bindings. `attach_twin` declares one existing reference to be the host object's, and returns whether there
  // are others.
  bool attach_twin() { return count_.fetch_or(kHasTwin) > 1; }
  void detach_twin() { count_.fetch_and(~kHasTwin); }

 private:
  static constexpr uint32_t kHasTwin = 1U << 31;

  virtual void dispose() { delete this; }
  virtual void shared_beyond_twin(bool /*shared*/) {}

  std::atomic<uint32_t> count_ = 1;
};

/// An owning pointer. `T` may be incomplete wherever the pointer is only copied, moved or destroyed.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(std::nullptr_t) {}
  /// Shares an object that others already own.
  explicit Ref(T* object) : object_(object) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(const Ref& other) : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <class U>
    requires(!std::same_as<U, T> && std::derived_from<U, T>)
  Ref(Ref<U> other) : object_(std::exchange(other.object_, nullptr)) {}
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  /// Takes over a reference that the caller owns.
  static Ref adopt(T* object) {
    Ref adopted;
    adopted.object_ = object;
    return adopted;
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  friend bool operator==(const Ref&, const Ref&) = default;

 private:
  template <class>
  friend class Ref;

  RefCounted* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  return Ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace pullback
