// Groups and collectives.
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>

#include "bindings/casters.h"
#include "bindings/distributed/distributed.h"
#include "pullback/comm/transport.h"
#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/dispatch/recorder.h"
#include "pullback/distributed/collectives/collectives.h"

namespace pullback::python {
namespace {

using namespace distributed;
using distributed::detail::GroupState;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::list to_list(const std::vector<std::string>& texts) {
  nb::list all;
  for (const std::string& each : texts) all.append(to_bytes(each));
  return all;
}

/// A collective in the background writes to its outputs without an op. So the writes are announced first, in case
/// compiled code will recompute other values from those tensors.
comm::Work start_for_user(const Collective& call) {
  compiler::outside_capture("communication starts", [&] {
    for (const Tensor& output : call.outputs) {
      if (output.defined()) pullback::detail::prepare_write(*output.impl()->storage);
    }
  });
  return start(call);
}

}  // namespace

void bind_collectives(nb::module_& module) {
  nb::class_<Group>(module, "Group")
      .def(nb::init<std::vector<int>>())
      .def_static("world", Group::world)
      .def("rank", &Group::rank)
      .def("size", &Group::size)
      .def("ranks", &Group::ranks)
      .def("rank_of", &Group::rank_of)
      .def("handle", [](const Group& group) { return group.state().handle; })
      .def("set_timeout", &Group::set_timeout)
      .def("release_communicator", [](const Group& group) { group.state().communicator.reset(); });
  module.def("release_communicators", [] {
    for (int64_t handle = std::ssize(GroupState::collectives_by_handle()); handle-- > 0;)
      GroupState::with_handle(handle).communicator.reset();
  });
  nb::enum_<ReduceOp>(module, "ReduceOp")
      .value("SUM", ReduceOp::sum)
      .value("AVG", ReduceOp::avg)
      .value("PRODUCT", ReduceOp::product)
      .value("MIN", ReduceOp::min)
      .value("MAX", ReduceOp::max)
      .value("BAND", ReduceOp::bit_and)
      .value("BOR", ReduceOp::bit_or)
      .value("BXOR", ReduceOp::bit_xor);
  nb::enum_<Collective::Kind> kinds(module, "Kind");
  for (int each = 0; each <= Collective::receive; ++each) {
    const auto kind = static_cast<Collective::Kind>(each);
    kinds.value(std::string(to_string(kind)).c_str(), kind);
  }
  nb::class_<comm::Work>(module, "Work")
      .def("wait", distributed::wait)
      .def("is_completed", &comm::Work::is_completed)
      .def("source", &comm::Work::source);
  module.def("communicate",
             [](Collective::Kind kind, Group group, const Tensors& outputs, const Tensors& inputs, int root,
                ReduceOp op, int64_t tag, bool in_background) -> std::optional<comm::Work> {
               const Collective call{kind, group, outputs, inputs, root, op, tag};
               if (in_background) return start_for_user(call);
               run(call);
               return std::nullopt;
             });
  module.def("all_gather_bytes", [](const nb::bytes& mine, Group group) {
    return to_list(all_gather_bytes(view_of(mine), group));
  });
  module.def("gather_bytes", [](const nb::bytes& mine, int root, Group group) {
    return to_list(gather_bytes(view_of(mine), root, group));
  });
  module.def("broadcast_bytes", [](const nb::bytes& roots, int root, Group group) {
    return to_bytes(broadcast_bytes(view_of(roots), root, group));
  });
  module.def("scatter_bytes", [](const std::vector<nb::bytes>& roots, int root, Group group) {
    std::vector<std::string> texts;
    texts.reserve(roots.size());
    for (const nb::bytes& each : roots) texts.emplace_back(view_of(each));
    return to_bytes(scatter_bytes(texts, root, group));
  });
  module.def("collective_counts", collective_counts);
  module.def("is_debug_enabled", is_debug_enabled);
  module.def("set_debug_enabled", set_debug_enabled);
}

}  // namespace pullback::python
