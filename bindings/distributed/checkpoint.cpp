// Distributed checkpoints.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "bindings/casters.h"
#include "bindings/distributed/distributed.h"
#include "pullback/core/host.h"
#include "pullback/distributed/checkpoint/async_save.h"
#include "pullback/distributed/checkpoint/pending_saves.h"
#include "pullback/distributed/checkpoint/save.h"
#include "pullback/distributed/dtensor/dtensor_state.h"

namespace pullback::python {

using namespace distributed;

namespace {

struct PendingSave {
  std::shared_future<void> end;
};

void bind_saving(nb::module_& module) {
  using distributed::detail::Contribution;
  nb::class_<Contribution>(module, "Contribution")
      .def("__init__", [](Contribution* self, const std::filesystem::path& folder,
                          bool overwrites) { new (self) Contribution{.folder = folder, .overwrites = overwrites}; })
      .def_rw("values", &Contribution::values)
      .def_rw("stages", &Contribution::stages)
      .def_rw("failure", &Contribution::failure)
      .def("add", [](Contribution& self, const std::vector<std::pair<std::string, Tensor>>& tensors,
                     bool copies) { self.add({tensors.begin(), tensors.end()}, copies); })
      .def(
          "write",
          [](Contribution& self, std::optional<Group> group) {
            distributed::detail::wait_for_saves(self.folder);
            write_checkpoint(std::move(self), group.value_or(Group::self()));
          },
          nb::arg().none())
      .def(
          "write_in_background",
          [](Contribution& self, std::optional<Group> group) {
            return PendingSave{write_checkpoint_in_background(std::move(self), group.value_or(Group::self()))};
          },
          nb::arg().none());
  // `wait` says whether the save has ended within that many seconds, and raises its error.
  nb::class_<PendingSave>(module, "PendingSave").def("wait", [](const PendingSave& self, double seconds) {
    bool has_ended = false;
    pullback::detail::host.run_unlocked([&] {
      has_ended = self.end.wait_for(Seconds(seconds)) == std::future_status::ready;
    });
    if (has_ended) self.end.get();
    return has_ended;
  });
  module.def("limit_waits_for_other_ranks", distributed::detail::limit_waits_for_other_ranks);
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  using Named = std::vector<std::pair<std::string, Tensor>>;
  using Sizes = std::vector<int64_t>;
  bind_saving(module);
  module.def("holds_checkpoint", holds_checkpoint);
  module.def("checkpoint_tensors", [](const std::filesystem::path& folder) {
    const StateDict tensors = checkpoint_tensors(folder);
    return Named(tensors.begin(), tensors.end());
  });
  // The offsets and the shape of each part of each tensor.
  module.def("checkpoint_parts", [](const std::filesystem::path& folder) {
    const auto index = distributed::detail::Index::read(folder);
    std::map<std::string, std::vector<std::pair<Sizes, Sizes>>> parts;
    for (const auto& [name, entry] : index.tensors) {
      auto& boxes = parts[name];
      for (const auto& [rank, box] : index.tilings[entry.tiling].parts) boxes.emplace_back(box.offsets, box.shape);
    }
    return parts;
  });
  module.def("load_checkpoint", [](const std::filesystem::path& folder, const Named& tensors) {
    return load_checkpoint(folder, {tensors.begin(), tensors.end()});
  });
  // This rank's part of a tensor, and its offsets.
  module.def("own_part", [](const Tensor& tensor) {
    return std::pair(distributed::detail::part_of(tensor), distributed::detail::own_box(tensor).offsets);
  });
}

}  // namespace pullback::python
