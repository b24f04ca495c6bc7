#include "pullback/ops/linalg/vander.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/axes.h"

namespace pullback {
namespace {

using namespace detail;

/// Adds a last axis with the powers 0, 1, ... of each element.
Tensor ascending_powers(const Tensor& x, SymInt count) {
  const Tensor repeated = x.unsqueeze(-1).expand(leading_sizes_and(x, x.dim(), {std::max<SymInt>(count - 1, 0)}));
  return constant_pad(cumprod(repeated, -1), {count > 0 ? 1 : 0, 0}, 1);
}

const Op vander_composites[] = {
    composite<linalg::vander>("_linalg_vander", "Tensor x, *, int? N=None"),
    composite<vander>("vander", "Tensor x, int? N=None, bool increasing=False"),
};

}  // namespace

Tensor vander(const Tensor& x, std::optional<SymInt> columns, bool increasing) {
  check(x.dim() == 1, "vander: expected a vector, got shape {}", x.shape());
  const SymInt count = columns.value_or(x.shape(0));
  check(count >= 0, "vander: N must not be negative, got {}", count);
  const Tensor powers = ascending_powers(x, count);
  return increasing ? powers : flip(powers, -1);
}

Tensor linalg::vander(const Tensor& x, std::optional<SymInt> columns) {
  const Tensor points = x.dim() == 0 ? x.unsqueeze(0) : x;
  const SymInt count = columns.value_or(points.shape(-1));
  check(count > 1, "linalg.vander: N must be greater than 1, got {}", count);
  return ascending_powers(points, count);
}

}  // namespace pullback
