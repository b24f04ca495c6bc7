#include "pullback/distributed/mesh.h"

#include <fmt/format.h>

#include <set>

#include "pullback/sym/shape_math.h"

namespace pullback::distributed {

Mesh::Mesh(State state) : state_(std::make_shared<State>(std::move(state))) {
  const std::set<std::string> distinct(names().begin(), names().end());
  check<ValueError>(
      dims() > 0 && (names().empty() || (std::ssize(distinct) == dims() && distinct.size() == names().size())),
      "a mesh needs at least one dim, and no names or a different one for each");
}

Mesh::Mesh(IntList shape, std::vector<std::string> names, IntList ranks)
    : Mesh([&] {
        const Group world = Group::world();
        State state{{}, std::move(names), ranks.empty() ? world.ranks() : std::vector<int>(ranks.begin(), ranks.end())};
        check(std::ranges::all_of(shape, [](int64_t size) { return size > 0; }) &&
                  element_count(shape) == std::ssize(state.ranks),
              "a mesh of shape {} does not fit {} ranks", ShapeRef(shape), state.ranks.size());
        check<ValueError>(std::set(state.ranks.begin(), state.ranks.end()).size() == state.ranks.size(),
                          "a rank appears twice in the mesh");
        const auto place = std::ranges::find(state.ranks, world.rank()) - state.ranks.begin();
        const int64_t own = place % std::ssize(state.ranks);
        const Shape strides = contiguous_strides(shape);
        for (size_t dim = 0; dim < shape.size(); ++dim) {
          const int64_t stride = strides[dim].value(), first = own - own / stride % shape[dim] * stride;
          std::vector<int> line(shape[dim]);
          for (int64_t i = 0; i < shape[dim]; ++i) line[i] = state.ranks[first + i * stride];
          state.groups.emplace_back(std::move(line));
        }
        return state;
      }()) {}

Mesh Mesh::of_groups(std::vector<Group> groups, std::vector<std::string> names) {
  return Mesh(State{std::move(groups), std::move(names)});
}

const Group& Mesh::group(int dim) const { return state_->groups[wrap_axis(dim, dims())]; }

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
