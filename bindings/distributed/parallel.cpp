// Data parallelism, with full replicas or with shards.
#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>

#include "bindings/casters.h"
#include "bindings/distributed/distributed.h"
#include "pullback/distributed/parallel/data_parallel.h"
#include "pullback/distributed/parallel/fully_sharded.h"

namespace pullback::python {

using namespace distributed;

void bind_parallel(nb::module_& module) {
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
      .def("scale_averages", &DataParallel::scale_averages)
      .def("reduce_with", &DataParallel::reduce_with)
      .def("__init__",
           [](DataParallel* self, const Tensors& parameters, Group group, int64_t bucket_bytes, bool broadcast) {
             std::construct_at(self, all_defined(parameters), group, DataParallel::Options{bucket_bytes, broadcast});
           });
  module.def("broadcast_values", [](const Tensors& tensors, Group group, int root) {
    broadcast_values(all_defined(tensors), group, root);
  });

  module.def("shard_parameter", shard_parameter);
  nb::class_<ShardedUnit, GradientSync>(module, "ShardedUnit")
      .def_static(
          "of_shards",
          [](const Tensors& shards, const Mesh& mesh, int64_t number, std::optional<DType> parameters,
             std::optional<DType> gradients) {
            return ShardedUnit::of_shards(all_defined(shards), mesh, number, {parameters, gradients});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def_static("reserve_number", ShardedUnit::reserve_number)
      .def("unsharded", &ShardedUnit::unsharded)
      .def("gradient_holders", &ShardedUnit::gradient_holders)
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
      .def("prefetch", &ShardedUnit::prefetch)
      .def("set_backward_prefetches",
           [](ShardedUnit& unit, const std::vector<ShardedUnit*>& others) {
             unit.backward_prefetches.clear();
             for (ShardedUnit* other : others) unit.backward_prefetches.push_back(other->weak_from_this());
           })
      .def("release", &ShardedUnit::release)
      .def_rw("release_after_forward", &ShardedUnit::release_after_forward)
      .def_rw("on_use", &ShardedUnit::on_use);
}

}  // namespace pullback::python
