// A vector that keeps its first few elements inside itself.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <utility>

namespace pullback {

/// Holds up to `Inline` elements without allocating. `T` must move without throwing.
template <class T, size_t Inline>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() noexcept : data_(inline_data()) {}
  explicit SmallVector(size_t count) : SmallVector() { resize(count); }
  SmallVector(size_t count, const T& value) : SmallVector() { resize(count, value); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    append(first, last);
  }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept : SmallVector() { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      data_ = inline_data();
      capacity_ = Inline;
      take(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      T value(std::forward<Args>(args)...);  // The arguments may refer to an element.
      grow(size_ + 1);
      return *std::construct_at(data_ + size_++, std::move(value));
    }
    T* added = std::construct_at(data_ + size_, std::forward<Args>(args)...);
    ++size_;
    return *added;
  }
  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() { std::destroy_at(data_ + --size_); }

  /// The range must not be part of this vector.
  template <std::forward_iterator Iterator>
  void append(Iterator first, Iterator last) {
    reserve(size_ + static_cast<size_t>(std::distance(first, last)));
    for (; first != last; ++first, ++size_) std::construct_at(data_ + size_, *first);
  }

  void insert(const T* position, T value) {
    const auto index = position - data_;
    emplace_back(std::move(value));
    std::rotate(data_ + index, end() - 1, end());
  }
  void erase(const T* position) {
    T* at = data_ + (position - data_);
    std::move(at + 1, end(), at);
    pop_back();
  }

  /// Shrinks to `count` elements, or grows with elements made from `args`.
  template <class... Args>
  void resize(size_t count, const Args&... args) {
    while (size_ > count) pop_back();
    reserve(count);
    for (; size_ < count; ++size_) std::construct_at(data_ + size_, args...);
  }
  void clear() {
    while (size_ > 0) pop_back();
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }

  [[gnu::noinline]] void grow(size_t least) {
    const size_t capacity = std::max(least, size_t{2} * capacity_);
    T* grown = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), grown);
    const uint32_t size = size_;
    release();
    data_ = grown;
    size_ = size;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  void release() {
    clear();
    if (data_ != inline_data()) std::allocator<T>().deallocate(data_, capacity_);
  }

  /// Requires this vector to be empty and inline; leaves `other` so.
  void take(SmallVector& other) {
    if (other.data_ == other.inline_data()) {
      for (; size_ < other.size_; ++size_) std::construct_at(data_ + size_, std::move(other[size_]));
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.inline_data());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, Inline);
    }
  }

  T* data_;
  uint32_t size_ = 0;
  uint32_t capacity_ = Inline;
  alignas(T) std::byte inline_[Inline * sizeof(T)];
};

}  // namespace pullback
