// Where a tensor's elements are, and how they are arranged.
#pragma once

#include <cstdint>
#include <string_view>

namespace pullback {

/// A `meta` tensor has a shape and a dtype, but no elements.
enum class Device : uint8_t { cpu, meta };
enum class Layout : uint8_t { strided, sparse_coo, sparse_csr };
enum class MemoryFormat : uint8_t { preserve, contiguous, channels_last, channels_last_3d };

constexpr std::string_view to_string(Device device) { return device == Device::cpu ? "cpu" : "meta"; }
constexpr std::string_view to_string(Layout layout) {
  if (layout == Layout::strided) return "strided";
  return layout == Layout::sparse_coo ? "sparse_coo" : "sparse_csr";
}

}  // namespace pullback
