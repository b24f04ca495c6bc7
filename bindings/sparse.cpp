// Sparse tensors.
#include "bindings/casters.h"
#include "pullback/sparse/coo.h"
#include "pullback/sparse/csr.h"
#include "pullback/sparse/product.h"

namespace pullback::python {

void bind_sparse(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_sparse");
  module.def("coo_tensor", [](const Tensor& indices, const Tensor& values, const std::vector<int64_t>& shape) {
    return sparse::coo_tensor(indices, values, shape);
  });
  module.def("csr_tensor",
             [](const Tensor& starts, const Tensor& columns, const Tensor& values, const std::vector<int64_t>& shape) {
               return sparse::csr_tensor(starts, columns, values, shape);
             });
  module.def("to_csr", sparse::to_csr);
  module.def("row_starts", sparse::row_starts);
  module.def("columns", sparse::columns);
  module.def("mm", sparse::mm);
  module.def("sampled_mm", sparse::sampled_mm);
  module.def("to_sparse", sparse::to_sparse);
  module.def("to_dense", sparse::to_dense);
  module.def("coalesce", sparse::coalesce);
  module.def("sparse_mask", sparse::sparse_mask);
  module.def("values", sparse::values);
  module.def("entries", [](const Tensor& tensor) {
    const sparse::Entries& stored = sparse::entries(tensor);
    return nb::make_tuple(stored.indices, stored.values, stored.coalesced);
  });
}

}  // namespace pullback::python
