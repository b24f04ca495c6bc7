// Ranks arranged in a grid.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>

#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed {

/// As one rank sees it: for each dim, the group of the ranks that differ from it only along that dim.
class Mesh {
 public:
  /// All the ranks of the world, in row-major order, or else `ranks`. Every rank of the world must make the same meshes
  /// in the same order.
  explicit Mesh(IntList shape, std::vector<std::string> names = {}, IntList ranks = {});
  /// Without this, `Mesh({4})` would be ambiguous with a copy.
  explicit Mesh(std::initializer_list<int64_t> shape) : Mesh(IntList(shape)) {}
  /// From this rank's group for each dim.
  static Mesh of_groups(std::vector<Group> groups, std::vector<std::string> names = {});

  int dims() const { return static_cast<int>(state_->groups.size()); }
  const std::vector<std::string>& names() const { return state_->names; }
  /// A negative dim counts from the end, and one out of range is an IndexError.
  const Group& group(int dim = 0) const { return state_->groups[wrap_axis(dim, dims())]; }
  int size(int dim) const { return group(dim).size(); }
  int size() const;
  /// -1 if this rank is not in the mesh.
  int coordinate(int dim) const { return group(dim).rank(); }
  bool is_member() const { return std::ranges::all_of(state_->groups, &Group::is_member); }

  /// Throws an IndexError if there is no such dim.
  int dim_named(std::string_view name) const;
  /// The part of the mesh through this rank that spans some of its dims.
  Mesh sub_mesh(IntList dims) const;
  Mesh operator[](std::string_view name) const { return sub_mesh(dim_named(name)); }

  /// In row-major order. For a mesh that is made of groups, they must be evenly spaced alike.
  std::vector<int> ranks() const;

  /// Names do not count.
  friend bool operator==(const Mesh& a, const Mesh& b);

 private:
  struct State {
    std::vector<Group> groups;
    std::vector<std::string> names;
    std::vector<int> ranks = {};
  };

  static State grid(IntList shape, std::vector<std::string> names, IntList ranks);
  explicit Mesh(State state);

  std::shared_ptr<const State> state_;
};

std::string to_string(const Mesh& mesh);

}  // namespace pullback::distributed
