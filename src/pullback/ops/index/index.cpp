#include "pullback/ops/index/index.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/indexed/indexed.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather_source.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/axes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

/// The shape of what the indices read: the input's, with the indexed axes replaced by the indices' common shape.
Shape indexed_shape(ShapeRef input, TensorList indices, int64_t first) {
  Shape common;
  try {
    for (const Tensor& each : indices) broadcast_into(common, each.shape(), "index");
  } catch (const Error& error) {
    throw IndexError(error.what());
  }
  Shape shape(input.begin(), input.begin() + first);
  shape.append(common.begin(), common.end());
  shape.append(input.begin() + first + indices.size(), input.end());
  return shape;
}

/// How a loop nest over the indexed shape, which has `rank` axes, moves through `indexed`.
struct IndexedWalk {
  IndexedWalk(const Tensor& indexed, TensorList indices, int64_t first, int64_t rank)
      : strides(rank, 0), index_strides(indices.size()) {
    const int64_t trailing = indexed.dim() - first - std::ssize(indices);
    std::copy_n(indexed.strides().begin(), first, strides.begin());
    std::copy_n(indexed.strides().end() - trailing, trailing, strides.end() - trailing);
    for (size_t i = 0; i < indices.size(); ++i) {
      index_strides[i] = broadcast_strides(indices[i], rank - trailing);
      index_strides[i].resize(rank, 0);
      const auto axis = static_cast<int64_t>(first + i);
      arrays.push_back(
          {indices[i].data<int64_t>(), index_strides[i].data(), axis, indexed.size(axis), indexed.stride(axis)});
    }
  }

  kernels::Indices indices(bool from_end) const { return {{arrays.data(), arrays.size()}, from_end, "index"}; }

  Ints strides;
  SmallVector<Ints, 2> index_strides;
  SmallVector<kernels::IndexArray, 2> arrays;
};

constexpr auto kIndicesFit = [](const Tensor& indexed, TensorList indices, int64_t first, bool from_end) {
  return std::ranges::all_of(indices, [&](const Tensor& each) {
    const int64_t size = indexed.size(first + (&each - indices.data())), lowest = from_end ? -size : 0;
    return all_elements<int64_t>(each, [=](int64_t index) { return index >= lowest && index < size; });
  });
};

/// The patterns of the indexed tensor, and of what the indices read from it, given that of the indices.
std::pair<std::string, std::string> indexing_axes(const Tensor& input, TensorList indices, int64_t first,
                                                  std::string_view common) {
  std::string whole;
  for (int64_t axis = 0; axis < input.dim(); ++axis) whole += static_cast<char>('a' + axis);
  return {std::string(whole).replace(first, indices.size(), indices.size(), '_'),
          whole.replace(first, indices.size(), common)};
}

// `values` has the indexed shape.
const Op index_put_op =
    primitive("_index_put", "Tensor input, Tensor[] indices, int first, bool from_end, Tensor values, bool accumulate")
        .takes_complex()
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, TensorList indices, int64_t first, bool from_end,
                   const Tensor& values, bool accumulate) {
          copy_elements(out, input);
          const IndexedWalk walk(out, indices, first, values.dim());
          kernels::Indices positions = walk.indices(from_end);
          positions.checks_first = out.is_same(input);
          kernels::scatter(extents(values), strided(out, walk.strides), strided(values), positions,
                           accumulate ? kernels::Combine::add : kernels::Combine::replace);
        })
        .pullback(0, reads(1),
                  [](const Derivation& c) {
                    return c.arg<bool>(5) ? c.grad()
                                          : index_put(c.grad(), c.arg<TensorList>(1), zeros({}, c.grad().options()),
                                                      false, c.arg<int64_t>(2));
                  })
        .pullback(
            4, reads(1), [](const Derivation& c) { return index(c.grad(), c.arg<TensorList>(1), c.arg<int64_t>(2)); })
        .axes([](const Tensor& input, TensorList indices, int64_t first, bool, const Tensor&, bool accumulate) {
          // The result of overwriting depends on the order of the writes, so the indices can be sharded only if the op
          // accumulates.
          const auto [whole, part] = indexing_axes(input, indices, first, accumulate ? "..." : "~~~");
          return fmt::format("+{0},{1},{2}->{0}", whole, accumulate ? "..." : "~~~", part);
        })
        .checks_values(1, kIndicesFit)
        .forward(Forward::linear)
        .batching(batch_indexed)
        .in_place();

const Op nonzero_op =
    primitive("_nonzero", "Tensor mask, int count")
        .shape([](const Tensor& mask, SymInt count) { return TensorMeta{{count, mask.dim()}, DType::int64}; })
        .kernel([](const Tensor& out, const Tensor& mask) {
          if (out.numel() > 0)
            kernels::list_positions(extents(mask), packed(mask).data<bool>(), out.size(0), out.data<int64_t>());
        });

Tensors checked_indices(const Tensor& input, TensorList indices, int64_t first) {
  check<IndexError>(
      !indices.empty() && first >= 0 && first + std::ssize(indices) <= input.dim(),
      "cannot use {} indices from dimension {} of a tensor of shape {}", indices.size(), first, input.shape());
  Tensors wide;
  for (const Tensor& each : indices) {
    check<IndexError>(kind_of(each.dtype()) == DTypeKind::integer, "tensors used as indices must hold integers, got {}",
                      each.dtype());
    // A position that is too large for int64 is clamped. It would otherwise wrap to a negative one, which counts from
    // the end.
    wide.push_back(
        to(each.dtype() == DType::uint64 ? clamp_max(each, INT64_MAX) : each, {DType::int64, input.device()}));
  }
  return wide;
}

Tensor put(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate, int64_t first, bool from_end,
           bool in_place) {
  check(values.dtype() == input.dtype(), "index_put: the input is {}, but the values are {}", input.dtype(),
        values.dtype());
  const Tensors positions = checked_indices(input, indices, first);
  const Shape shape = indexed_shape(input.shape(), positions, first);
  check(broadcasts_to(values.shape(), shape),
        "shape mismatch: value tensor of shape {} cannot be broadcast to indexing result of shape {}", values.shape(),
        shape);
  const Tensor spread = values.shape() == shape ? values : values.expand(shape);
  return dispatch({index_put_op, {input, TensorList(positions), first, from_end, spread, accumulate}, in_place})[0];
}

Tensor as_position_list(const Tensor& positions, std::string_view op) {
  check<IndexError>(positions.dim() <= 1, "{}: the index must be a vector, got shape {}", op, positions.shape());
  check(kind_of(positions.dtype()) == DTypeKind::integer, "{}: the index must hold integers, got {}", op,
        positions.dtype());
  return positions.flatten();
}

Tensor add_slices(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source, Scalar alpha,
                  bool in_place) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    const Tensor list = as_position_list(positions, "index_add");
    const Tensor slices = checked_slices("index_add", x, along, list, source);
    check_coefficient(alpha.dtype(), source.dtype(), "index_add");
    const bool is_scaled = alpha.to<std::complex<double>>() != 1.0;
    return put(x, list, is_scaled ? (slices * alpha).to(source.dtype()) : slices, true, along, false, in_place);
  });
}

/// Writes only the indexed slices, because each expert of a mixture adds its few rows to one result this way.
Tensor index_add_in_place(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source,
                          Scalar alpha) {
  add_slices(input, axis, positions, source, alpha, true);
  return input;
}

constexpr std::string_view kIndexAdd = "Tensor input, int dim, Tensor index, Tensor source, *, Scalar alpha=1";

const Op index_composites[] = {
    composite<index_select>("index_select", "Tensor input, int dim, Tensor index"),
    composite<index_add>("index_add", kIndexAdd),
    composite<index_add_in_place>("index_add_", kIndexAdd),
    composite<nonzero>("_nonzero_rows", "Tensor input"),
};

}  // namespace

Tensors detail::batch_indexed(const BatchedCall& b) {
  const Args args = b.call.args;
  const auto first = args[2].as<int64_t>();
  int64_t rank = 0;
  for (const Tensor& each : args[1].tensors()) rank = std::max(rank, each.dim());
  Tensors indices{arange(b.size, {.device = b.call.input(0).device()})};
  indices.append(args[1].tensors().begin(), args[1].tensors().end());
  for (Tensor& each : indices) {
    while (each.dim() < rank) each = each.unsqueeze(1);
  }
  const Tensor input = movedim(b.call.input(0), 0, first);
  const Tensor values = args.size() > 4 ? movedim(b.call.input(4), 0, first) : Tensor();
  SmallVector<Arg, 6> batched(args.begin(), args.end());
  batched[0] = input;
  batched[1] = TensorList(indices);
  if (values.defined()) batched[4] = values;
  return {movedim(dispatch(b.call.with(batched))[0], first, 0)};
}

OpBuilder detail::index_reader(std::string_view name, std::string_view signature) {
  return primitive(name, signature)
      .takes_complex()
      .shape([](const Tensor& input, TensorList indices, int64_t first) {
        return TensorMeta{indexed_shape(input.shape(), indices, first), input.dtype()};
      })
      .kernel([](const Tensor& out, const Tensor& input, TensorList indices, int64_t first, bool from_end) {
        const Tensor source = gather_source(input, out);
        const IndexedWalk walk(source, indices, first, out.dim());
        kernels::gather(extents(out), strided(out), strided(source, walk.strides), walk.indices(from_end));
      })
      .axes([](const Tensor& input, TensorList indices, int64_t first) {
        const auto [whole, part] = indexing_axes(input, indices, first, "...");
        return fmt::format("{},...->{}", whole, part);
      })
      .checks_values(1, kIndicesFit)
      .forward(Forward::linear);
}

const Op& detail::index_put_primitive() { return index_put_op; }

const Op detail::index_op =
    index_reader("_index", "Tensor input, Tensor[] indices, int first, bool from_end")
        .pullback(0, reads(1),
                  [](const Derivation& c) {
                    return index_put(expanded_zeros(c.shape(0), c.grad().options()), c.arg<TensorList>(1), c.grad(),
                                     true, c.arg<int64_t>(2));
                  })
        .batching(batch_indexed);

Tensor index(const Tensor& input, TensorList indices, int64_t first) {
  return index_op(input, TensorList(checked_indices(input, indices, first)), first, true);
}

Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate, int64_t first) {
  return put(input, indices, values, accumulate, first, true, false);
}

const Tensor& index_put_(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate,
                         int64_t first) {
  put(input, indices, values, accumulate, first, true, true);
  return input;
}

Tensor index_select(const Tensor& input, int64_t axis, const Tensor& positions) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    return index_op(
        x, TensorList(checked_indices(x, as_position_list(positions, "index_select"), along)), along, false);
  });
}

Tensor index_add(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source, Scalar alpha) {
  return add_slices(input, axis, positions, source, alpha, false);
}

Tensor nonzero(const Tensor& input) {
  const Tensor mask = input.to(DType::boolean);
  return nonzero_op(mask, mask.sum().item<int64_t>());
}

Tensor detail::checked_slices(std::string_view op, const Tensor& input, int64_t axis, const Tensor& positions,
                              const Tensor& source) {
  Shape shape = input.shape().copy();
  shape[axis] = positions.sym_numel();
  Tensor slices = source.dim() == 0 ? source.unsqueeze(0) : source;
  check(positions.dim() <= 1 && slices.shape() == shape,
        "{}: a source of shape {} does not fit an index of shape {} in dimension {} of {}", op, source.shape(),
        positions.shape(), axis, input.shape());
  return slices;
}

Tensor detail::totals_by_position(const Tensor& positions, const Tensor& weights, SymInt count) {
  // This works in pieces to bound its memory: the indices become int64 and the terms float64, which may be many times
  // as wide as the inputs.
  const SymInt piece = std::max<SymInt>(1 << 20, 8 * count);
  Tensor totals = expanded_zeros(count, {weights.defined() ? DType::float64 : DType::int64, positions.device()});
  for (SymInt first = 0; first < positions.shape(0); first += piece) {
    const auto part = [&](const Tensor& whole) { return slice(whole, 0, first, first + piece); };
    const Tensor terms = weights.defined() ? part(weights).to(DType::float64) : ones({}, totals.options());
    totals = index_put(totals, part(positions), terms, true);
  }
  return totals;
}

}  // namespace pullback
