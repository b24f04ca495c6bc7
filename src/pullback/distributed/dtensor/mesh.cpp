#include "pullback/distributed/dtensor/mesh.h"

#include <fmt/format.h>

#include <set>

#include "pullback/sym/shape_math.h"

namespace pullback::distributed {

Mesh::Mesh(State state) : state_(std::make_shared<State>(std::move(state))) {
  const std::set<std::string> distinct(names().begin(), names().end());
  check<ValueError>(
      dims() > 0 && (names().empty() || (std::ssize(distinct) == dims() && distinct.size() == names().size())),
      "a mesh needs at least one dim, and no names or a different one for each");
  for (int dim = 0; dim < dims(); ++dim)
    check<ValueError>(size(dim) > 0, "the group for dim {} of a mesh has no ranks", dim);
}

Mesh::State Mesh::grid(IntList shape, std::vector<std::string> names, IntList ranks) {
  const Group world = Group::world();
  for (const int64_t rank : ranks) {
    check<ValueError>(
        rank >= 0 && rank < world.size(), "a mesh's ranks must be from 0 to {}, but one is {}", world.size() - 1, rank);
    check<ValueError>(std::ranges::count(ranks, rank) == 1, "rank {} appears twice in the mesh", rank);
  }
  State state{{}, std::move(names), ranks.empty() ? world.ranks() : std::vector<int>(ranks.begin(), ranks.end())};
  check(std::ranges::all_of(shape, [](int64_t size) { return size > 0; }) &&
            element_count(shape) == std::ssize(state.ranks),
        "a mesh of shape {} does not fit {} ranks", ShapeRef(shape), state.ranks.size());
  // Every rank of the world must make a group for each dim, so one outside the mesh makes those of its first rank.
  const auto found = std::ranges::find(state.ranks, world.rank());
  const int64_t own = found != state.ranks.end() ? found - state.ranks.begin() : 0;
  const Shape strides = contiguous_strides(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t stride = strides[dim].value(), first = own - own / stride % shape[dim] * stride;
    std::vector<int> line(shape[dim]);
    for (int64_t i = 0; i < shape[dim]; ++i) line[i] = state.ranks[first + i * stride];
    state.groups.emplace_back(std::move(line));
  }
  return state;
}

Mesh::Mesh(IntList shape, std::vector<std::string> names, IntList ranks) : Mesh(grid(shape, std::move(names), ranks)) {}

Mesh Mesh::of_groups(std::vector<Group> groups, std::vector<std::string> names) {
  return Mesh(State{std::move(groups), std::move(names)});
}

int Mesh::size() const {
  int count = 1;
  for (const Group& group : state_->groups) count *= group.size();
  return count;
}

int Mesh::dim_named(std::string_view name) const {
  const auto found = std::ranges::find(names(), name);
  if (found == names().end()) fail<IndexError>("the mesh {} has no dim named '{}'", *this, name);
  return static_cast<int>(found - names().begin());
}

Mesh Mesh::sub_mesh(IntList chosen) const {
  State part;
  for (const int64_t dim : wrap_axes(chosen, dims(), "sub_mesh")) {
    part.groups.push_back(state_->groups[dim]);
    if (!names().empty()) part.names.push_back(names()[dim]);
  }
  return Mesh(std::move(part));
}

std::vector<int> Mesh::ranks() const {
  if (!state_->ranks.empty()) return state_->ranks;
  const int own = is_member() ? Group::world().rank() : group(0).ranks()[0];
  std::vector<int> all{own};
  for (const Group& line : state_->groups) {
    std::vector<int> wider;
    for (const int rank : all) {
      for (const int other : line.ranks()) wider.push_back(rank + other - own);
    }
    all = std::move(wider);
  }
  return all;
}

bool operator==(const Mesh& a, const Mesh& b) {
  return a.state_ == b.state_ ||
         std::ranges::equal(a.state_->groups, b.state_->groups, {}, &Group::ranks, &Group::ranks);
}

std::string to_string(const Mesh& mesh) {
  std::vector<std::string> dims(mesh.dims());
  for (int dim = 0; dim < mesh.dims(); ++dim)
    dims[dim] = fmt::format("{}{}", mesh.names().empty() ? "" : mesh.names()[dim] + "=", mesh.size(dim));
  return fmt::format("({}) of ranks [{}]", fmt::join(dims, ", "), fmt::join(mesh.ranks(), ", "));
}

}  // namespace pullback::distributed
