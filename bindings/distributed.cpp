// Launching, collectives, DTensors and the kinds of data parallelism.
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>

#include "arguments.h"
#include "casters.h"
#include "pullback/comm/launch.h"
#include "pullback/comm/transport.h"
#include "pullback/compile/outside_capture.h"
#include "pullback/core/recorder.h"
#include "pullback/distributed/checkpoint.h"
#include "pullback/distributed/data_parallel.h"
#include "pullback/distributed/fully_sharded.h"
#include "pullback/distributed/tensor_parallel.h"

namespace pullback::python {
namespace {

using namespace distributed;
using Integers = std::vector<int64_t>;
using PlacementVector = std::vector<Placement>;

constinit thread_local bool replicates_implicitly = false;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

/// A collective in the background writes without an op, to tensors that compiled code may recompute others from.
comm::Work start_for_user(const Collective& call) {
  compiler::outside_capture("communication starts", [&] {
    for (const Tensor& output : call.outputs) {
      if (output.defined()) pullback::detail::prepare_write(*output.impl()->storage);
    }
  });
  return start(call);
}

void bind_launch(nb::module_& module) {
  module.def("launch_command", [](int ranks, const std::vector<std::string>& hosts, const std::string& host_file,
                                  const std::vector<std::string>& program) {
    return comm::launch_command({ranks, hosts, host_file}, program);
  });
  module.def("is_launched", comm::is_launched);
  module.def("end_with_launcher", comm::end_with_launcher);
}

void bind_collectives(nb::module_& module) {
  nb::class_<Group>(module, "Group")
      .def(nb::init<std::vector<int>>())
      .def_static("world", Group::world)
      .def("rank", &Group::rank)
      .def("size", &Group::size)
      .def("ranks", &Group::ranks)
      .def("rank_of", &Group::rank_of)
      .def("handle", [](const Group& group) { return group.state().handle; })
      .def("set_timeout", &Group::set_timeout);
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
    nb::list all;
    for (const std::string& each : all_gather_bytes(view_of(mine), group)) all.append(to_bytes(each));
    return all;
  });
  module.def("collective_counts", collective_counts);
  module.def("is_debug_enabled", is_debug_enabled);
  module.def("set_debug_enabled", set_debug_enabled);
}

void bind_layouts(nb::module_& module) {
  nb::class_<Mesh>(module, "Mesh")
      .def("__init__", [](Mesh* self, const Integers& shape, const std::vector<std::string>& names,
                          const Integers& ranks) { std::construct_at(self, shape, names, ranks); })
      .def_static("of_groups", Mesh::of_groups)
      .def("dims", &Mesh::dims)
      .def("names", &Mesh::names)
      .def("group", &Mesh::group)
      .def("ranks", &Mesh::ranks)
      .def("sub_mesh", [](const Mesh& mesh, const Integers& dims) { return mesh.sub_mesh(dims); })
      .def("equals", [](const Mesh& a, const Mesh& b) { return a == b; });
  nb::enum_<Placement::Kind>(module, "PlacementKind")
      .value("replicate", Placement::replicate)
      .value("shard", Placement::shard)
      .value("partial", Placement::partial);
  nb::class_<Placement>(module, "Placement")
      .def(nb::init<Placement::Kind, ReduceOp, int>())
      .def_ro("_kind", &Placement::kind)
      .def_ro("_op", &Placement::op)
      .def_ro("_axis", &Placement::axis);
}

void bind_dtensor(nb::module_& module) {
  module.def("register_dtensor", [](nb::type_object type) {
    registered.dtensor = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  });
  module.def("exchange_implicit_replication", [](bool on) { return std::exchange(replicates_implicitly, on); });
  module.def("mesh_of", mesh_of);
  module.def("placements_of", [](const Tensor& t) {
    return PlacementVector(placements_of(t).begin(), placements_of(t).end());
  });
  module.def("distribute_tensor", [](const Tensor& t, const Mesh& mesh, const PlacementVector& placements,
                                     bool from_first) { return distribute_tensor(t, mesh, placements, from_first); });
  module.def(
      "make_dtensor", [](const Integers& shape, const Mesh& mesh, const PlacementVector& placements, nb::handle make) {
        return make_dtensor(
            shape, mesh, placements, [&](ShapeRef local) { return nb::cast<Tensor>(make(to_size(local))); });
      });
  module.def(
      "from_local",
      [](const Tensor& t, const Mesh& mesh, const PlacementVector& placements, const std::optional<Integers>& shape,
         const PlacementVector& hint) {
        return from_local(t, mesh, placements, shape ? ShapeRef(*shape) : ShapeRef(), hint);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("from_uneven_local", [](const Tensor& t, const Mesh& mesh, const PlacementVector& placements) {
    return from_uneven_local(t, mesh, placements);
  });
  module.def("to_local", [](const Tensor& t, const PlacementVector& hint) { return to_local(t, hint); });
  module.def("local_value", [](const Tensor& t) { return local_value(t); });
  module.def("redistribute", [](const Tensor& t, const PlacementVector& to) { return redistribute(t, to); });
  module.def("full_tensor", [](const Tensor& t, const PlacementVector& hint) { return full_tensor(t, hint); });
  module.def("draw_sharding", draw_sharding);
  module.def("enter_region", enter_region, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("row_parallel_embedding", row_parallel_embedding, nb::arg(), nb::arg(), nb::arg().none());
}

void bind_training(nb::module_& module) {
  nb::class_<GradientSync>(module, "GradientSync")
      .def("set_syncing", &GradientSync::set_syncing)
      .def("synchronize", &GradientSync::synchronize);
  nb::class_<DataParallel, GradientSync>(module, "DataParallel")
      .def("run",
           [](DataParallel& self, bool syncs, nb::handle forward, nb::handle args, nb::handle kwargs) {
             nb::object result;
             self.run(syncs, [&] { result = forward(*args, **kwargs); });
             return result;
           })
      .def("sync_only_after_run", &DataParallel::sync_only_after_run)
      .def("__init__",
           [](DataParallel* self, const Tensors& parameters, Group group, int64_t bucket_bytes, bool broadcast) {
             std::construct_at(self, all_defined(parameters), group, DataParallel::Options{bucket_bytes, broadcast});
           });
  module.def(
      "broadcast_values", [](const Tensors& tensors, Group group) { broadcast_values(all_defined(tensors), group); });

  module.def("shard_parameter", shard_parameter);
  nb::class_<ShardedUnit, GradientSync>(module, "ShardedUnit")
      .def_static("of_shards", [](const Tensors& shards, const Mesh& mesh,
                                  int64_t number) { return ShardedUnit::of_shards(all_defined(shards), mesh, number); })
      .def_static("reserve_number", ShardedUnit::reserve_number)
      .def("wholes", &ShardedUnit::wholes)
      .def("before_forward", &ShardedUnit::before_forward)
      .def("after_forward", [](ShardedUnit& unit, const Tensors& inputs) { unit.after_forward(all_defined(inputs)); })
      .def(
          "set_reduction",
          [](ShardedUnit& unit, std::optional<double> divisor, bool between_replicas) {
            unit.reduction = {divisor, between_replicas};
          },
          nb::arg().none(), nb::arg())
      .def("is_in_use", &ShardedUnit::is_in_use)
      .def("gather", &ShardedUnit::gather)
      .def("release", &ShardedUnit::release)
      .def_rw("release_after_forward", &ShardedUnit::release_after_forward)
      .def_rw("on_use", &ShardedUnit::on_use);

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

}  // namespace

void refuse_mixed_operands(const Op& op, Args args) {
  if (replicates_implicitly || op.name.starts_with('_')) return;
  if (!any_tensor(args, [](size_t, const Tensor& tensor) { return is_dtensor(tensor); })) return;
  any_tensor(args, [&](size_t, const Tensor& tensor) {
    check(tensor.impl()->wrapper || tensor.sym_numel() == 1,
          "{}: got both a DTensor and a plain tensor of shape {}. Make that a DTensor with DTensor.from_local or "
          "distribute_tensor, or count it as replicated with implicit_replication()",
          op.name, tensor.shape());
    return false;
  });
}

void bind_distributed(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_distributed");
  for (const auto bind : {bind_launch, bind_collectives, bind_layouts, bind_dtensor, bind_training}) bind(module);
}

}  // namespace pullback::python
