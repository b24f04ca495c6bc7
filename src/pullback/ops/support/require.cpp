#include "pullback/ops/support/require.h"

#include <functional>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"

namespace pullback::detail {
namespace {

bool all_hold(const Tensor& conditions) { return all_elements<bool>(conditions, std::identity()); }

/// An op whose result is a copy of the conditions.
OpBuilder requiring(std::string_view name, std::string_view signature) {
  return primitive(name, signature)
      .shape([](const Tensor& conditions) { return TensorMeta{conditions.shape().copy(), DType::boolean}; })
      .checks_values(0, [](const Tensor& conditions) { return all_hold(conditions); })
      .axes([] { return "...->..."; })
      .batching(Batching::leading);
}

const Op require_op =
    requiring("_require", "Tensor conditions, str message")
        .kernel([](const Tensor& out, const Tensor& conditions, std::string_view message) {
          copy_elements(out, conditions);
          check(all_hold(out), "{}", message);
        });

const Op requirement_op =
    requiring("_require_all", "Tensor holds, int requirement")
        .kernel([](const Tensor& out, const Tensor& conditions, Requirement requirement) {
          copy_elements(out, conditions);
          if (all_hold(out)) return;
          switch (requirement) {
            case Requirement::probabilities:
              fail("binary_cross_entropy: all elements of the input and the target should be between 0 and 1");
            case Requirement::variances: fail<ValueError>("gaussian_nll_loss: var has negative entries");
            default: fail("embedding_bag: the offsets must start at 0, never fall, and stay within the input");
          }
        });

}  // namespace

void require_all(const Tensor& conditions, std::string_view message) { require_op(conditions, message); }

void require_all(const Tensor& conditions, Requirement requirement) {
  requirement_op(conditions, static_cast<int64_t>(requirement));
}

}  // namespace pullback::detail
