// A borrowed, read-only list.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>

namespace pullback {

/// Like `std::span<const T>`, but also made from a braced list or one element. Use it for parameters only.
template <class T>
class ListRef {
 public:
  constexpr ListRef() = default;
  constexpr ListRef(const T* data, size_t size) : data_(data), size_(size) {}
  constexpr ListRef(const T& only) : ListRef(&only, 1) {}
  constexpr ListRef(const std::initializer_list<T>& values) : ListRef(values.begin(), values.size()) {}
  template <class Container>
    requires requires(const Container& c) {
      { std::data(c) } -> std::convertible_to<const T*>;
    }
  constexpr ListRef(const Container& values) : ListRef(std::data(values), std::size(values)) {}

  constexpr const T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T& operator[](size_t i) const { return data_[i]; }
  constexpr const T& front() const { return data_[0]; }
  constexpr const T& back() const { return data_[size_ - 1]; }

  constexpr ListRef first(size_t count) const { return ListRef(data_, count); }
  constexpr ListRef last(size_t count) const { return ListRef(end() - count, count); }
  constexpr ListRef from(size_t start) const { return last(size_ - start); }
  constexpr bool contains(const T& value) const { return std::find(begin(), end(), value) != end(); }

  friend constexpr bool operator==(ListRef a, ListRef b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace pullback
