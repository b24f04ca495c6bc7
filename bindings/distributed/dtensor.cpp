// Meshes, placements and DTensors.

#include "bindings/casters.h"
#include "bindings/distributed/distributed.h"
#include "bindings/ops/arguments.h"
#include "pullback/distributed/parallel/tensor_parallel.h"

namespace pullback::python {
namespace {

using namespace distributed;
using Integers = std::vector<int64_t>;
using PlacementVector = std::vector<Placement>;

constinit thread_local bool replicates_implicitly = false;

}  // namespace

void refuse_mixed_operands(const Op& op, Args args) {
  if (replicates_implicitly || op.name.starts_with('_')) return;
  if (!any_tensor(args, [](size_t, const Tensor& tensor) { return is_dtensor(tensor); })) return;
  for_each_tensor(args, [&](size_t, const Tensor& tensor) {
    check(tensor.impl()->wrapper || tensor.sym_numel() == 1,
          "{}: got both a DTensor and a plain tensor of shape {}. Make that a DTensor with DTensor.from_local or "
          "distribute_tensor, or count it as replicated with implicit_replication()",
          op.name, tensor.shape());
  });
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
         const PlacementVector& grad_placements) {
        return from_local(t, mesh, placements, shape ? ShapeRef(*shape) : ShapeRef(), grad_placements);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("from_uneven_local", [](const Tensor& t, const Mesh& mesh, const PlacementVector& placements) {
    return from_uneven_local(t, mesh, placements);
  });
  module.def(
      "to_local", [](const Tensor& t, const PlacementVector& grad_placements) { return to_local(t, grad_placements); });
  module.def("local_value", [](const Tensor& t) { return local_value(t); });
  module.def("redistribute", [](const Tensor& t, const PlacementVector& to) { return redistribute(t, to); });
  module.def("full_tensor", [](const Tensor& t, const PlacementVector& grad_placements) {
    return full_tensor(t, grad_placements);
  });
  module.def("draw_sharding", draw_sharding);
  module.def("enter_region", enter_region, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("row_parallel_embedding", row_parallel_embedding, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace pullback::python
