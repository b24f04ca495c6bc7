#include "pullback/ops/reduce/cumsum.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/lines.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/special.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/values_and_indices.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

const Op cumsum_op =
    primitive("_cumsum", "Tensor input, Axis dim")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis) {
          kernels::cumulative_sum(extents(input), axis, strided(out), strided(input));
        })
        .complex_form([](const Tensor& input, int64_t axis) {
          return as_complex(cumsum_op(view_as_real(input), axis));
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    const auto axis = c.arg<int64_t>(1);
                    return flip(cumsum_op(flip(c.grad(), axis), axis), axis);
                  })
        .forward(Forward::linear)
        .batching(Batching::leading);

/// A log-step scan, which combines each element with all those before it. It never divides, so the derivatives of a
/// product are right at zeros.
Tensor running(const Tensor& input, int64_t axis, FunctionRef<Tensor(const Tensor&, const Tensor&)> combine) {
  return along_axis(input, axis, [&](Tensor x, int64_t along) {
    if (x.shape(along) <= 1) return x.clone();
    for (int64_t reach = 1; reach < x.shape(along); reach *= 2)
      x = cat({x.narrow(along, 0, reach), combine(trimmed(x, along, 0, reach), trimmed(x, along, reach, 0))}, along);
    return x;
  });
}

const Op cumprod_op =
    primitive("_cumprod", "Tensor input, Axis dim")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis) {
          kernels::cumulative_product(extents(input), axis, strided(out), strided(input));
        })
        .decomposition([](const Tensor& input, int64_t axis) {
          const Tensor wide = input.to(compute_dtype(input.dtype()));
          return running(wide, axis, [](const Tensor& a, const Tensor& b) { return a * b; }).to(input.dtype());
        })
        .batching(Batching::leading);

ValuesAndIndices running_extreme(const Tensor& input, int64_t axis, Tensor (*better)(const Operand&, const Operand&)) {
  const Tensor positions = along_axis(input.detach(), axis, [&](const Tensor& x, int64_t along) {
    const Tensor best = running(x, along, [&](const Tensor& a, const Tensor& b) { return better(a, b); });
    const Tensor records = where(logical_or(eq(x, best), isnan(x)), axis_positions(x, along), 0);
    return running(records, along, [](const Tensor& a, const Tensor& b) { return maximum(a, b); });
  });
  const detail::TrustedIndices in_range;
  return {gather(input, axis, positions), positions};
}

Tensor trapezoids(const Tensor& y, const Tensor& x, std::optional<double> dx, int64_t axis) {
  check(!x.defined() || !dx, "trapezoid: give either x or dx, not both");
  const Tensor heights = (trimmed(y, axis, 0, 1) + trimmed(y, axis, 1, 0)) / 2;
  if (!x.defined()) return heights * dx.value_or(1);
  axis = wrap_axis(axis, y.dim()) - y.dim();
  if (x.dim() != 1) return heights * diff(x.dim() < -axis ? x.expand(y.shape()) : x, 1, axis);
  check(x.shape(0) == y.shape(axis), "trapezoid: got {} values of x for {} samples", x.shape(0), y.shape(axis));
  return heights * laid_along(diff(x), axis, y.dim());
}

/// The slope of the parabola through each point and its neighbours. `spacing` is one step, or the coordinates.
Tensor slopes_along(const Tensor& input, const Tensor& spacing, int64_t axis, int64_t edge_order) {
  const SymInt count = input.shape(axis);
  check(count > edge_order, "gradient: dimension {} has size {}, but needs at least {}", axis, count, edge_order + 1);
  check(spacing.dim() == 0 || spacing.shape() == ShapeRef(count),
        "gradient: coordinates of shape {} do not fit a dimension of size {}", spacing.shape(), count);
  check(spacing.dim() == 0 || spacing.device() == input.device(), "gradient: the coordinates are on another device");
  const Tensor steps = spacing.dim() == 0 ? to(spacing, input.options()).expand(count - 1) : diff(spacing);
  const Tensor gaps = laid_along(steps, axis, input.dim());
  const Tensor chords = diff(input, 1, axis) / gaps;
  const Tensor bends = diff(chords, 1, axis) / (trimmed(gaps, axis, 0, 1) + trimmed(gaps, axis, 1, 0));
  const auto edge = [&](int64_t at, int direction) {
    const Tensor chord = chords.narrow(axis, at, 1);
    return edge_order == 1 ? chord : add(chord, gaps.narrow(axis, at, 1) * bends.narrow(axis, at, 1), direction);
  };
  return cat({edge(0, -1), trimmed(chords, axis, 0, 1) + trimmed(gaps, axis, 0, 1) * bends, edge(-1, 1)}, axis);
}

constexpr std::string_view kAlongDim = "Tensor input, int dim";
constexpr std::string_view kTrapezoid = "Tensor y, Tensor? x=None, *, float? dx=None, int dim=-1";

const Op cumsum_composites[] = {
    composite<cumsum>("cumsum", "Tensor input, int dim, *, DType? dtype=None").in_place(),
    composite<cumprod>("cumprod", "Tensor input, int dim, *, DType? dtype=None").in_place(),
    composite<cummax>("cummax", kAlongDim).result_names("values indices"),
    composite<cummin>("cummin", kAlongDim).result_names("values indices"),
    composite<logcumsumexp>("logcumsumexp", kAlongDim),
    composite<diff>("diff", "Tensor input, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None"),
    composite<trapezoid>("trapezoid", kTrapezoid),
    composite<cumulative_trapezoid>("cumulative_trapezoid", kTrapezoid),
    composite<gradient>("_gradient", "Tensor input, Tensor[] spacing, int[] dim, int edge_order"),
};

}  // namespace

Tensor cumsum(const Tensor& input, int64_t axis, std::optional<DType> dtype) {
  return along_axis(input.to(accumulator_dtype(input, dtype)), axis, cumsum_op);
}

Tensor cumprod(const Tensor& input, int64_t axis, std::optional<DType> dtype) {
  return along_axis(input.to(accumulator_dtype(input, dtype)), axis, cumprod_op);
}

ValuesAndIndices cummax(const Tensor& input, int64_t axis) { return running_extreme(input, axis, maximum); }
ValuesAndIndices cummin(const Tensor& input, int64_t axis) { return running_extreme(input, axis, minimum); }

Tensor logcumsumexp(const Tensor& input, int64_t axis) {
  check_floating("logcumsumexp", real_dtype(input.dtype()));
  const auto combine = [](const Tensor& a, const Tensor& b) { return logaddexp(a, b); };
  return running(input.to(compute_dtype(input.dtype())), axis, combine).to(input.dtype());
}

Tensor diff(const Tensor& input, int64_t order, int64_t axis, const Tensor& before, const Tensor& after) {
  check(input.dim() > 0, "diff: the input must have at least one dimension");
  check(order >= 0, "diff: the order must not be negative, got {}", order);
  axis = wrap_axis(axis, input.dim());
  if (order == 0) return input.clone();
  Tensor x = before.defined() ? cat({before, input}, axis) : input;
  if (after.defined()) x = cat({x, after}, axis);
  do {
    const Tensor later = trimmed(x, axis, 1, 0), earlier = trimmed(x, axis, 0, 1);
    x = x.dtype() == DType::boolean ? logical_xor(later, earlier) : later - earlier;
  } while (--order > 0 && x.shape(axis) > 0);
  return x;
}

Tensor trapezoid(const Tensor& y, const Tensor& x, std::optional<double> dx, int64_t axis) {
  return trapezoids(y, x, dx, axis).sum(wrap_axis(axis, y.dim()) - y.dim());
}

Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, std::optional<double> dx, int64_t axis) {
  return cumsum(trapezoids(y, x, dx, axis), wrap_axis(axis, y.dim()) - y.dim());
}

Tensors gradient(const Tensor& input, TensorList spacing, IntList axes, int64_t edge_order) {
  check(edge_order == 1 || edge_order == 2, "gradient: edge_order must be 1 or 2, got {}", edge_order);
  check(spacing.size() == axes.size(), "gradient: got {} spacings for {} dimensions", spacing.size(), axes.size());
  Tensors results;
  for (const int64_t axis : wrap_axes(axes, input.dim(), "gradient"))
    results.push_back(slopes_along(as_floating(input), spacing[results.size()], axis, edge_order));
  return results;
}

}  // namespace pullback
