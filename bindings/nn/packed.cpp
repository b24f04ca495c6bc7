// The functions of `nn.packed`. Its `PackedWeight` is a Python dataclass, so that it can be copied and pickled.
#include "bindings/casters.h"
#include "pullback/ops/linalg/packed_linear.h"
#include "pullback/ops/nn/loss/linear_cross_entropy.h"

namespace pullback::python {
namespace {

Packing packing_named(const std::string& name) {
  check<ValueError>(name == "exact" || name == "int8" || name == "int4",
                    "'{}' is not a packing; use 'exact', 'int8' or 'int4'", name);
  return name == "exact" ? Packing::exact : name == "int8" ? Packing::int8 : Packing::int4;
}

PackedWeight weight_of(nb::handle weight) {
  check<TypeError>(nb::hasattr(weight, "packing"), "expected a PackedWeight, got {}; make one with nn.packed.pack",
                   nb::inst_name(weight).c_str());
  return {.bytes = nb::cast<Tensor>(weight.attr("bytes")),
          .outputs = nb::cast<int64_t>(weight.attr("outputs")),
          .inputs = nb::cast<int64_t>(weight.attr("inputs")),
          .packing = packing_named(nb::cast<std::string>(weight.attr("packing"))),
          .dtype = nb::cast<DType>(weight.attr("dtype"))};
}

}  // namespace

void bind_packed(nb::module_& parent) {
  using Bias = std::optional<Tensor>;
  nb::module_ module = parent.def_submodule("_packed");
  module.def("pack", [](const Tensor& weight, const std::string& packing) {
    return pack_weight(weight, packing_named(packing)).bytes;
  });
  module.def("unpack", [](nb::handle weight) { return unpack_weight(weight_of(weight)); });
  module.def(
      "embedding", [](const Tensor& ids, nb::handle weight) { return packed_embedding(ids, weight_of(weight)); });
  module.def(
      "linear",
      [](const Tensor& input, nb::handle weight, const Bias& bias) {
        return packed_linear(input, weight_of(weight), bias.value_or(Tensor()));
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def(
      "lora_linear",
      [](const Tensor& input, nb::handle weight, const Bias& bias, const Tensor& a, const Tensor& b, double scale) {
        return lora_linear(input, weight_of(weight), bias.value_or(Tensor()), a, b, scale);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("linear_cross_entropy", [](const Tensor& features, nb::handle head, const Tensor& targets, int64_t ignored,
                                        const std::string& reduction, double cap) {
    const HeadLossOptions options{ignored, reduction, cap};
    if (Tensor matrix; nb::try_cast(head, matrix)) return linear_cross_entropy(features, matrix, targets, options);
    return linear_cross_entropy(features, weight_of(head), targets, options);
  });
}

}  // namespace pullback::python
