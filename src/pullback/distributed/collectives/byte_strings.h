// Collectives on byte strings, whose lengths may differ between the ranks. Roots are numbered within the group.
#pragma once

#include <string>

#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed {

std::vector<std::string> all_gather_bytes(std::string_view mine, Group group = Group::world());
/// Only the root gets the strings.
std::vector<std::string> gather_bytes(std::string_view mine, int root, Group group = Group::world());
std::string broadcast_bytes(std::string_view roots, int root, Group group = Group::world());
/// The root gives one string for each member.
std::string scatter_bytes(const std::vector<std::string>& roots, int root, Group group = Group::world());

namespace detail {

/// `all_gather_bytes` for a kernel: it calls no op, and leaves deferred ops alone. `name` is for errors.
std::vector<std::string> exchange_bytes(std::string_view mine, Group group, std::string_view name);

}  // namespace detail
}  // namespace pullback::distributed
