#include "pullback/ops/layer_support.h"

#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/creation.h"

namespace pullback::detail {
namespace {

const Op requirement_op =
    primitive("_require_all", "Tensor holds, int requirement")
        .shape([](const Tensor& holds) { return TensorMeta{holds.shape().copy(), holds.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& holds, Requirement requirement) {
          copy_elements(out, holds);
          const bool* flags = out.data<bool>();
          if (std::all_of(flags, flags + out.numel(), std::identity{})) return;
          switch (requirement) {
            case Requirement::probabilities:
              fail("binary_cross_entropy: all elements of the input and the target should be between 0 and 1");
            case Requirement::variances: fail<ValueError>("gaussian_nll_loss: var has negative entries");
            default: fail("embedding_bag: the offsets must start at 0, never fall, and stay within the input");
          }
        })
        .axes([] { return "...->..."; })
        .checks_values()
        .batching(Batching::leading);

}  // namespace

Tensor averaged_in_floats(std::string_view op, const Tensor& input, FunctionRef<Tensor(const Tensor&)> average) {
  if (input.dtype() != DType::int64) return in_full_precision(op, input, average);
  // A whole quotient may come out a rounding error too small.
  const Tensor means = average(input.to(DType::float64));
  return (means + 1e-7 * sign(means)).to(DType::int64);
}

Tensor reduced_loss(const Tensor& losses, std::string_view reduction) {
  if (reduction == "none") return losses;
  check<ValueError>(reduction == "mean" || reduction == "sum", "{} is not a valid value for reduction", reduction);
  return reduction == "mean" ? losses.mean() : losses.sum();
}

Tensor positions_for(const Tensor& model, SymInt count) { return arange(count, {.device = model.device()}); }

Shape leading_sizes_and(const Tensor& tensor, int64_t kept, ShapeRef rest) {
  Shape shape(tensor.shape().begin(), tensor.shape().begin() + kept);
  for (const SymInt size : rest) shape.push_back(size);
  return shape;
}

void require_all(const Tensor& holds, Requirement requirement) {
  requirement_op(holds, static_cast<int64_t>(requirement));
}

}  // namespace pullback::detail
