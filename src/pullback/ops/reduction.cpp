#include "pullback/ops/reduction.h"

#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/kernels/lines.h"
#include "pullback/kernels/reduce.h"
#include "pullback/ops/along_axis.h"
#include "pullback/ops/autocast.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;
using kernels::Reduction;

Shape reduced_shape(ShapeRef shape, IntList axes, bool keepdim) {
  Shape reduced;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!axes.contains(axis)) {
      reduced.push_back(shape[axis]);
    } else if (keepdim) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

/// Its arguments are (input, axes, keepdim, dtype), where no axes means none.
template <Reduction kind>
OpBuilder reduction(std::string_view name) {
  return primitive(name, "Tensor input, Axis[] dim, bool keepdim, DType dtype")
      .shape([](const Tensor& input, IntList axes, bool keepdim, DType dtype) {
        return TensorMeta{reduced_shape(input.shape(), axes, keepdim), dtype};
      })
      .kernel([](const Tensor& out, const Tensor& input, IntList axes) {
        Shape strides = contiguous_strides(reduced_shape(input.shape(), axes, true));
        for (const int64_t axis : axes) strides[axis] = 0;
        if (out.numel() > 0)
          kernels::reduce(kind, extents(input), strided(out, ShapeRef(strides).numbers()), strided(input));
      })
      .form(KernelForm::reduce, static_cast<uint8_t>(kind))
      .batching(Batching::leading);
}

/// A tensor shaped like the reduction's result, made to broadcast against its input.
Tensor with_kept_axes(const Derivation& c, const Tensor& reduced, ShapeRef input_shape) {
  return c.arg<bool>(2) ? reduced : reduced.view(reduced_shape(input_shape, c.arg<IntList>(1), true));
}

const Op sum_op =
    reduction<Reduction::sum>("_sum")
        .pullback(0, reads(), [](auto& c) { return with_kept_axes(c, c.grad(), c.shape(0)).expand(c.shape(0)); })
        .forward(Forward::linear);

/// Reduces a tensor shaped like the input in the way that the differentiated call did, but by summing.
Tensor sum_alike(const Derivation& c, const Tensor& terms) {
  return sum_op(terms, c.arg<IntList>(1), c.arg<bool>(2), c.arg<DType>(3));
}

const Op sum_of_squares_op =
    reduction<Reduction::sum_of_squares>("_sum_of_squares")
        .pullback(0, reads(0),
                  [](const Derivation& c) {
                    const Tensor& input = c.input(0);
                    return input * with_kept_axes(c, (c.grad() * 2).to(compute_dtype(input.dtype())), c.shape(0));
                  })
        .tangent([](auto& c) { return sum_alike(c, c.grad() * c.input(0)) * 2; });

/// Each element's share of an extreme: one over the number of ties where it is attained, and otherwise 0.
Tensor tie_shares(const Derivation& c) {
  const Tensor& input = c.input(0);
  const Tensor attained = logical_or(eq(input, with_kept_axes(c, c.result(), input.shape())), isnan(input));
  return attained / sum_op(attained, c.arg<IntList>(1), true, compute_dtype(input.dtype()));
}

template <Reduction kind>
OpBuilder extreme(std::string_view name) {
  return reduction<kind>(name)
      .pullback(0, reads(0, result()), [](auto& c) { return tie_shares(c) * with_kept_axes(c, c.grad(), c.shape(0)); })
      .tangent([](auto& c) { return sum_alike(c, tie_shares(c) * c.grad()); });
}

const Op amax_op = extreme<Reduction::max>("_amax");
const Op amin_op = extreme<Reduction::min>("_amin");

/// Multiplies halves together until one element is left. Unlike result / input, its derivatives are right at zeros.
Tensor product_by_halving(const Tensor& input, IntList axes, bool keepdim, DType dtype) {
  Tensor product = to(input, {.dtype = is_half(dtype) ? DType::float32 : dtype}, MemoryFormat::preserve, true);
  for (const int64_t axis : axes) {
    if (product.shape(axis) == 0) product = product.sum(axis, true) + 1;
    while (product.shape(axis) > 1) {
      const SymInt half = product.shape(axis) / 2;
      const Tensors parts = split_with_sizes(product, {half, half, product.shape(axis) % 2}, axis);
      product = cat({parts[0] * parts[1], parts[2]}, axis);
    }
  }
  return product.reshape(reduced_shape(input.shape(), axes, keepdim)).to(dtype);
}

const Op prod_op = reduction<Reduction::product>("_prod").decomposition<product_by_halving>();

const Op cumsum_op =
    primitive("_cumsum", "Tensor input, Axis dim")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis) {
          kernels::cumulative_sum(extents(input), axis, strided(out), strided(input));
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    const auto axis = c.arg<int64_t>(1);
                    return flip(cumsum_op(flip(c.grad(), axis), axis), axis);
                  })
        .forward(Forward::linear)
        .batching(Batching::leading);

/// The kernels count in int64 for a bool result, where 1 and -1 would cancel and 0.5 would be false.
Tensor reduce_to_total(const Op& op, const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const Ints reduced = reduced_axes(input, axes, op.public_name());
  if (dtype == DType::boolean) return op(input.to(DType::boolean), reduced, keepdim, DType::boolean);
  return op(input, reduced, keepdim, accumulator_dtype(input, dtype));
}

Tensor reduce_to_extreme(const Op& op, const Tensor& input, IntList axes, bool keepdim) {
  const Ints reduced = reduced_axes(input, axes, op.public_name());
  check(!axes.empty() || input.sym_numel() > 0, "{}: the input has no elements, so a reduction dim must be specified",
        op.public_name());
  for (const int64_t axis : reduced) {
    check<IndexError>(
        input.shape(axis) > 0, "{}: expected reduction dim {} to have non-zero size", op.public_name(), axis);
  }
  return op(input, reduced, keepdim, input.dtype());
}

/// PyTorch answers `all` and `any` of bytes in bytes.
Tensor truth_for(const Tensor& input, const Tensor& truth) {
  return input.dtype() == DType::uint8 ? truth.to(DType::uint8) : truth;
}

/// To `all` and `any`, unlike PyTorch's other reductions, an empty list means no axes instead of every axis.
template <auto quantifier>
Tensor over_listed_axes(const Tensor& input, std::optional<IntList> axes, bool keepdim) {
  if (axes && axes->empty()) return quantifier(input.unsqueeze(0), 0, false);
  return quantifier(input, axes.value_or(IntList()), keepdim);
}

constexpr std::string_view kAccumulating = "Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None";
constexpr std::string_view kOverAxes = "Tensor input, int[]? dim=None, bool keepdim=False";

const Op reduction_composites[] = {
    composite<sum>("sum", kAccumulating),
    composite<prod>("prod", kAccumulating),
    composite(
        "sum_to_size", "Tensor input, Shape... size",
        [](const Tensor& input, ShapeRef shape) { return shape.empty() ? sum(input) : sum_to_size(input, shape); }),
    composite("aminmax", "Tensor input, *, int? dim=None, bool keepdim=False",
              [](const Tensor& input, std::optional<int64_t> axis, bool keepdim) {
                const IntList axes = axis ? IntList(*axis) : IntList();
                return std::pair(amin(input, axes, keepdim), amax(input, axes, keepdim));
              })
        .result_names("min max"),
    composite<amax>("amax", kOverAxes),
    composite<amin>("amin", kOverAxes),
    composite("max", "Tensor input", [](const Tensor& input) { return amax(input); }),
    composite("min", "Tensor input", [](const Tensor& input) { return amin(input); }),
    composite<over_listed_axes<all>>("all", kOverAxes),
    composite<over_listed_axes<any>>("any", kOverAxes),
    composite("count_nonzero", "Tensor input, int[]? dim=None",
              [](const Tensor& input, IntList axes) { return sum(ne(input, 0), axes); }),
    composite<cumsum>("cumsum", "Tensor input, int dim, *, DType? dtype=None").in_place(),
};

}  // namespace

Ints detail::reduced_axes(const Tensor& input, IntList axes, std::string_view op) {
  check(input.shape().size() <= kMostAxes, "{}: only tensors with up to {} dims are supported", op, kMostAxes);
  const Ints named = wrap_axes(axes, input.dim(), op);
  Ints reduced;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    if (axes.empty() || IntList(named).contains(axis)) reduced.push_back(axis);
  }
  return reduced;
}

Tensor sum(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  return reduce_to_total(sum_op, input, axes, keepdim, dtype);
}

Tensor prod(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  if (is_autocasting() && !dtype) return in_float32(prod, input, axes, keepdim, dtype);
  return reduce_to_total(prod_op, input, axes, keepdim, dtype);
}

Tensor sum_to_size(const Tensor& input, ShapeRef shape) {
  if (input.shape() == shape) return input;
  check(broadcasts_to(shape, input.shape()), "sum_to_size: size {} is not expandable to size {}", shape, input.shape());
  const int64_t added = input.dim() - std::ssize(shape);
  Ints axes;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    if (axis < added || shape[axis - added] != input.shape(axis)) axes.push_back(axis);
  }
  const Tensor total = sum(input, axes, added == 0);
  return total.shape() == shape ? total : total.view(shape);
}

Tensor sum_of_squares(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  return reduce_to_total(sum_of_squares_op, input, axes, keepdim, dtype);
}

Tensor amax(const Tensor& input, IntList axes, bool keepdim) {
  return reduce_to_extreme(amax_op, input, axes, keepdim);
}
Tensor amin(const Tensor& input, IntList axes, bool keepdim) {
  return reduce_to_extreme(amin_op, input, axes, keepdim);
}
Tensor all(const Tensor& input, IntList axes, bool keepdim) {
  return truth_for(input, eq(sum(logical_not(input), axes, keepdim), 0));
}
Tensor any(const Tensor& input, IntList axes, bool keepdim) {
  return truth_for(input, ne(sum(input.to(DType::boolean), axes, keepdim), 0));
}

Tensor cumsum(const Tensor& input, int64_t axis, std::optional<DType> dtype) {
  return along_axis(input.to(accumulator_dtype(input, dtype)), axis, cumsum_op);
}

Tensor Tensor::sum(IntList axes, bool keepdim) const { return pullback::sum(*this, axes, keepdim); }

}  // namespace pullback
