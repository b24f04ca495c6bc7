// Loading a checkpoint: which of the saved parts this rank needs, and where their elements go.
#include "pullback/core/thread_state.h"
#include "pullback/distributed/checkpoint/checkpoint.h"
#include "pullback/distributed/checkpoint/part_file.h"
#include "pullback/distributed/checkpoint/pending_saves.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/creation/full.h"

namespace pullback::distributed {
namespace {

namespace fs = std::filesystem;
using detail::Box, detail::Index, detail::PartFile, detail::Tiling;

Index latest_index(const fs::path& folder) {
  detail::wait_for_saves(folder);
  return Index::read(folder);
}

/// What a saved part has in common with a local part.
struct Overlap {
  const Tiling::Part* saved;
  std::vector<int64_t> from = {};  ///< The offsets within the saved part.
  Box to = {};                     ///< Within the local part.
};

std::vector<Overlap> overlaps_of(const Tiling& tiling, const Box& own) {
  std::vector<Overlap> overlaps;
  for (const Tiling::Part& part : tiling.parts) {
    Overlap overlap{&part};
    for (size_t axis = 0; axis < own.shape.size(); ++axis) {
      const int64_t saved = part.box.offsets[axis], first = std::max(saved, own.offsets[axis]);
      const int64_t shared = std::min(saved + part.box.shape[axis], own.offsets[axis] + own.shape[axis]) - first;
      if (shared <= 0) break;
      overlap.from.push_back(first - saved);
      overlap.to.offsets.push_back(first - own.offsets[axis]);
      overlap.to.shape.push_back(shared);
    }
    if (overlap.from.size() == own.shape.size()) overlaps.push_back(std::move(overlap));
  }
  return overlaps;
}

Tensor narrowed(Tensor tensor, const Box& box) {
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) tensor = tensor.narrow(axis, box.offsets[axis], box.shape[axis]);
  return tensor;
}

void fill_from_parts(const fs::path& folder, const Index& index, const StateDict& tensors) {
  struct Need {
    const std::string* name;
    const Overlap* overlap;
    Tensor local;
  };
  const NoGrad no_grad;
  // Most tensors share their tiling and their local box with others, so the parts are searched once for all of those.
  std::map<std::pair<size_t, Box>, std::vector<Overlap>> searched;
  std::map<int64_t, std::vector<Need>> needs_by_rank;
  for (const auto& [name, target] : tensors) {
    const auto entry = index.tensors.find(name);
    check<ValueError>(entry != index.tensors.end(), "the checkpoint in {} has no tensor '{}'", folder.native(), name);
    const Tiling& tiling = index.tilings[entry->second.tiling];
    check<ValueError>(
        std::ranges::equal(tiling.shape, target.sizes()), "'{}' has the shape {} in the checkpoint, but {} here", name,
        ShapeRef(tiling.shape), target.shape());
    check<ValueError>(!is_dtensor(target) || !detail::has_partial(placements_of(target)),
                      "'{}' is partial, and cannot be loaded into", name);
    const auto [found, is_new] = searched.try_emplace({entry->second.tiling, detail::own_box(target)});
    if (is_new) found->second = overlaps_of(tiling, found->first.second);
    const Tensor local = detail::part_of(target);
    int64_t covered = 0;
    for (const Overlap& overlap : found->second) {
      covered += narrowed(local, overlap.to).numel();
      needs_by_rank[overlap.saved->rank].push_back({&name, &overlap, local});
    }
    check<IoError>(covered == local.numel(), "the checkpoint in {} lacks a part of '{}'", folder.native(), name);
  }
  // All headers are checked before any tensor changes. One file is open at a time, as there may be thousands.
  for (auto& [rank, needs] : needs_by_rank) {
    const PartFile file(folder, index, rank);
    const auto position = [&](const Need& need) {
      return file.entry(*need.name, need.overlap->saved->box.shape).begin;
    };
    std::ranges::for_each(needs, position);
    std::ranges::sort(needs, {}, position);
  }
  for (const auto& [rank, needs] : needs_by_rank) {
    PartFile file(folder, index, rank);
    for (const auto& [name, overlap, local] : needs)
      file.copy(file.entry(*name, overlap->saved->box.shape), overlap->from, narrowed(local, overlap->to));
  }
}

/// Whether `name` starts with `prefix` followed by a parameter's position.
bool is_optimizer_state(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.find_first_of("0123456789", prefix.size()) == prefix.size();
}

}  // namespace

io::Metadata load_checkpoint(const fs::path& folder, const StateDict& tensors) {
  Index index = latest_index(folder);
  fill_from_parts(folder, index, tensors);
  return std::move(index.values);
}

StateDict checkpoint_tensors(const fs::path& folder) {
  const Index index = latest_index(folder);
  StateDict tensors;
  std::map<int64_t, std::vector<std::string>> untyped_by_rank;
  for (const auto& [name, entry] : index.tensors) {
    const Tiling& tiling = index.tilings[entry.tiling];
    // Version 1 keeps no dtype for an empty tensor.
    tensors[name] = empty(tiling.shape, {entry.dtype.value_or(DType::float32), Device::meta});
    if (!entry.dtype && !tiling.parts.empty()) untyped_by_rank[tiling.parts[0].rank].push_back(name);
  }
  for (const auto& [rank, names] : untyped_by_rank) {
    const PartFile file(folder, index, rank);
    for (const std::string& name : names) {
      const Tiling& tiling = index.tilings[index.tensors.at(name).tiling];
      tensors[name] = empty(tiling.shape, {file.entry(name, tiling.parts[0].box.shape).dtype, Device::meta});
    }
  }
  return tensors;
}

bool holds_checkpoint(const fs::path& folder) {
  detail::wait_for_saves(folder);
  return fs::exists(folder / detail::kIndexName);
}

void load_optimizer_checkpoint(const fs::path& folder, optim::Optimizer& optimizer, const std::string& prefix) {
  StateDict state = optimizer.blank_state_dict();
  const bool keeps_state = !state.empty();
  const Index index = latest_index(folder);
  // Without a prefix, the optimizer's tensors cannot be told from the others, so extra ones are not an error.
  for (const auto& [name, entry] : index.tensors) {
    check<ValueError>(
        !keeps_state || prefix.empty() || !is_optimizer_state(name, prefix) ||
            state.contains(name.substr(prefix.size())),
        "the checkpoint in {} has '{}', for which this optimizer has no place; give it the parameters "
        "and options of the one that was saved",
        folder.native(), name);
  }
  std::erase_if(state, [&](const auto& entry) { return !index.tensors.contains(prefix + entry.first); });
  check<ValueError>(
      !keeps_state || !state.empty(), "the checkpoint in {} has no state of this optimizer under the prefix '{}'",
      folder.native(), prefix);
  StateDict targets;
  for (const auto& [name, tensor] : state) targets[prefix + name] = tensor;
  fill_from_parts(folder, index, targets);
  optimizer.load_state_dict(state);
}

}  // namespace pullback::distributed
