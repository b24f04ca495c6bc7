#include "pullback/distributed/dtensor/mesh.h"

#include <fmt/format.h>

#include <mutex>
#include <set>

#include "pullback/sym/shape_math.h"

namespace pullback::distributed {
namespace {

/// The ranks that differ from this one only in their coordinates along `kept`, in row-major order. A rank outside the
/// mesh takes the place of the first one.
std::vector<int> ranks_along(const Mesh& mesh, IntList kept) {
  Shape shape;
  for (int dim = 0; dim < mesh.dims(); ++dim) shape.push_back(mesh.size(dim));
  const Shape strides = contiguous_strides(shape);
  std::vector<int> places{0};
  for (int dim = 0; dim < mesh.dims() && mesh.is_member(); ++dim) {
    if (!kept.contains(dim)) places[0] += mesh.coordinate(dim) * static_cast<int>(strides[dim].value());
  }
  for (const int64_t dim : kept) {
    std::vector<int> wider;
    for (const int place : places) {
      for (int i = 0; i < shape[dim]; ++i) wider.push_back(place + i * static_cast<int>(strides[dim].value()));
    }
    places = std::move(wider);
  }
  const std::vector<int> all = mesh.ranks();
  for (int& place : places) place = all[place];
  return places;
}

/// Every mesh that has made its own groups. Groups last as long as the process, and so do these entries.
class GridTable {
 public:
  static GridTable& instance() {
    static GridTable table;
    return table;
  }

  void add(const Mesh& grid) {
    const std::scoped_lock lock(mutex_);
    grids_.push_back(grid);
  }

  /// The ranks that `groups` span if they are different dims of one mesh, and otherwise none.
  std::vector<int> ranks_spanned_by(const std::vector<Group>& groups) {
    const std::scoped_lock lock(mutex_);
    for (const Mesh& grid : grids_) {
      Ints dims;
      for (const Group& group : groups) {
        for (int dim = 0; dim < grid.dims(); ++dim) {
          if (&grid.group(dim).state() == &group.state()) dims.push_back(dim);
        }
      }
      if (std::set(dims.begin(), dims.end()).size() == groups.size()) return ranks_along(grid, dims);
    }
    return {};
  }

 private:
  std::mutex mutex_;
  std::vector<Mesh> grids_;
};

}  // namespace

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

Mesh::Mesh(IntList shape, std::vector<std::string> names, IntList ranks) : Mesh(grid(shape, std::move(names), ranks)) {
  GridTable::instance().add(*this);
}

Mesh Mesh::of_groups(std::vector<Group> groups, std::vector<std::string> names, std::vector<int> ranks) {
  // A pipeline stage knows only the groups of a DTensor that it receives, and its mesh must still list its ranks.
  if (ranks.empty()) ranks = groups.size() == 1 ? groups[0].ranks() : GridTable::instance().ranks_spanned_by(groups);
  Mesh mesh(State{std::move(groups), std::move(names), std::move(ranks)});
  const std::vector<int>& listed = mesh.state_->ranks;
  check<ValueError>(listed.empty() || std::ssize(listed) == mesh.size(),
                    "these groups make a mesh of {} ranks, but {} are listed", mesh.size(), listed.size());
  return mesh;
}

Mesh Mesh::concatenate(const Mesh& outer, const Mesh& inner) {
  const State &first = *outer.state_, &second = *inner.state_;
  Ints root_dims = first.root_dims;
  root_dims.append(second.root_dims.begin(), second.root_dims.end());
  const bool are_disjoint = std::set(root_dims.begin(), root_dims.end()).size() == root_dims.size();
  if (first.root && first.root == second.root && are_disjoint) return Mesh(first.root).sub_mesh(root_dims);

  State both{first.groups, first.names};
  both.groups.insert(both.groups.end(), second.groups.begin(), second.groups.end());
  both.names.insert(both.names.end(), second.names.begin(), second.names.end());
  if (both.names.size() != both.groups.size()) both.names.clear();
  return Mesh(std::move(both));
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
  const Ints kept = wrap_axes(chosen, dims(), "sub_mesh");
  State part{.root = state_->root ? state_->root : state_};
  for (const int64_t dim : kept) {
    part.groups.push_back(state_->groups[dim]);
    if (!names().empty()) part.names.push_back(names()[dim]);
    part.root_dims.push_back(state_->root ? state_->root_dims[dim] : dim);
  }
  if (kept.size() == 1) {
    part.ranks = part.groups[0].ranks();
  } else if (!state_->ranks.empty()) {
    part.ranks = ranks_along(*this, kept);
  }
  return Mesh(std::move(part));
}

std::vector<int> Mesh::ranks() const {
  check<ValueError>(
      !state_->ranks.empty(),
      "the mesh {} was put together from separate groups, so this rank cannot list its ranks; pass them "
      "with the groups, or cut the parts from one mesh",
      *this);
  return state_->ranks;
}

bool operator==(const Mesh& a, const Mesh& b) {
  return a.state_ == b.state_ ||
         std::ranges::equal(a.state_->groups, b.state_->groups, {}, &Group::ranks, &Group::ranks);
}

std::string to_string(const Mesh& mesh) {
  std::vector<std::string> dims(mesh.dims());
  for (int dim = 0; dim < mesh.dims(); ++dim)
    dims[dim] = fmt::format("{}{}", mesh.names().empty() ? "" : mesh.names()[dim] + "=", mesh.size(dim));
  const std::vector<int>& ranks = mesh.state_->ranks;
  if (ranks.empty()) return fmt::format("({})", fmt::join(dims, ", "));
  return fmt::format("({}) of ranks [{}]", fmt::join(dims, ", "), fmt::join(ranks, ", "));
}

}  // namespace pullback::distributed
