// Ranks arranged in a grid.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>

#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed {

/// A mesh as one rank sees it: for each dim, the group of the ranks whose coordinates differ from its own only in that
/// dim.
class Mesh {
 public:
  /// Arranges `ranks`, or by default all ranks of the world, in row-major order. Every rank of the world must make the
  /// same meshes in the same order.
  explicit Mesh(IntList shape, std::vector<std::string> names = {}, IntList ranks = {});
  /// Without this, `Mesh({4})` would be ambiguous with a copy.
  explicit Mesh(std::initializer_list<int64_t> shape) : Mesh(IntList(shape)) {}
  /// Makes a mesh from this rank's group for each dim. With several dims, those groups do not tell where the remaining
  /// ranks are, so `ranks` may list the whole mesh in row-major order.
  static Mesh of_groups(std::vector<Group> groups, std::vector<std::string> names = {}, std::vector<int> ranks = {});
  /// The dims of `outer` and then those of `inner`. The names are kept if both meshes have them.
  static Mesh concatenate(const Mesh& outer, const Mesh& inner);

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
  /// The mesh that spans only the given dims and contains this rank.
  Mesh sub_mesh(IntList dims) const;
  Mesh operator[](std::string_view name) const { return sub_mesh(dim_named(name)); }

  /// The world ranks in row-major order. Throws for a mesh of several dims that was put together from unrelated groups
  /// without a list of its ranks.
  std::vector<int> ranks() const;

  /// Compares the groups and ignores the names.
  friend bool operator==(const Mesh& a, const Mesh& b);

 private:
  struct State {
    std::vector<Group> groups;
    std::vector<std::string> names;
    std::vector<int> ranks = {};  ///< Empty if they are not known.
    // For a sub-mesh: the mesh from which it was first cut, and which dims of that one it has.
    std::shared_ptr<const State> root = nullptr;
    Ints root_dims = {};
  };

  static State grid(IntList shape, std::vector<std::string> names, IntList ranks);
  explicit Mesh(State state);
  explicit Mesh(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  friend std::string to_string(const Mesh& mesh);

  std::shared_ptr<const State> state_;
};

std::string to_string(const Mesh& mesh);

}  // namespace pullback::distributed
