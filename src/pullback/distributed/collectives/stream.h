// Several pieces of memory that travel as one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace pullback::distributed::detail {

class Stream {
 public:
  void append(std::span<std::byte> part) {
    if (part.empty()) return;
    parts_.push_back(part);
    ends_.push_back(size() + part.size());
  }

  size_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  /// How many of the `most` bytes from `first` on exist.
  size_t length_at(size_t first, size_t most) const { return std::min(size() - std::min(first, size()), most); }

  /// The address of a range that is not empty, if it lies within one part, and otherwise null.
  std::byte* address_of(size_t first, size_t length) const {
    const std::span<std::byte> rest = rest_of_part(first);
    return rest.size() >= length ? rest.data() : nullptr;
  }

  void read(size_t first, std::span<std::byte> target) const {
    for_each_run(first, target, [](std::span<std::byte> own, std::byte* other) { std::ranges::copy(own, other); });
  }
  void write(size_t first, std::span<std::byte> source) const {
    for_each_run(
        first, source, [](std::span<std::byte> own, std::byte* other) { std::copy_n(other, own.size(), own.data()); });
  }

 private:
  std::span<std::byte> rest_of_part(size_t position) const {
    const auto part = std::ranges::upper_bound(ends_, position) - ends_.begin();
    return parts_[part].last(ends_[part] - position);
  }

  template <class Visit>
  void for_each_run(size_t first, std::span<std::byte> other, const Visit& visit) const {
    for (size_t done = 0; done < other.size();) {
      const std::span<std::byte> rest = rest_of_part(first + done);
      const size_t length = std::min(rest.size(), other.size() - done);
      visit(rest.first(length), other.data() + done);
      done += length;
    }
  }

  std::vector<std::span<std::byte>> parts_;
  std::vector<size_t> ends_;
};

}  // namespace pullback::distributed::detail
