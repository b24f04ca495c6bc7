// Distributed checkpoints.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "bindings/casters.h"
#include "bindings/distributed/distributed.h"
#include "pullback/distributed/checkpoint/checkpoint.h"

namespace pullback::python {

using namespace distributed;

void bind_checkpoint(nb::module_& module) {
  using Named = std::vector<std::pair<std::string, Tensor>>;
  module.def(
      "save_checkpoint",
      [](const std::filesystem::path& folder, const Named& tensors, const io::Metadata& values,
         std::optional<Group> group) {
        save_checkpoint(folder, {tensors.begin(), tensors.end()}, values, group.value_or(Group::self()));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("holds_checkpoint", holds_checkpoint);
  module.def("checkpoint_tensors", [](const std::filesystem::path& folder) {
    const StateDict tensors = checkpoint_tensors(folder);
    return Named(tensors.begin(), tensors.end());
  });
  module.def("load_checkpoint", [](const std::filesystem::path& folder, const Named& tensors) {
    return load_checkpoint(folder, {tensors.begin(), tensors.end()});
  });
}

}  // namespace pullback::python
