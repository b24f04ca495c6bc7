#include "pullback/ops/index/gather.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/indexed/indexed.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather_source.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

/// How the loop nest over `index` moves through `indexed`: by the index along `axis`, and in step along the rest.
struct AlongIndex {
  AlongIndex(const Tensor& indexed, int64_t axis, const Tensor& index)
      : strides(indexed.strides().begin(), indexed.strides().end()),
        array{
            index.data<int64_t>(), index.strides().data(), axis, indexed.size(axis), std::exchange(strides[axis], 0)} {}

  /// Calls `kernel(indices)`. For these ops, PyTorch reports a position that is out of bounds as a RuntimeError.
  void run(std::string_view op, bool checks_first, FunctionRef<void(const kernels::Indices&)> kernel) const {
    try {
      kernel({{&array, 1}, false, op, true, checks_first});
    } catch (const IndexError& error) {
      throw Error(error.what());
    }
  }

  Ints strides;
  kernels::IndexArray array;
};

constexpr auto kIndexFitsAxis = [](const Tensor& indexed, int64_t axis, const Tensor& index) {
  return all_elements<int64_t>(index, [size = indexed.size(axis)](int64_t each) { return each >= 0 && each < size; });
};

void run_scatter(const Tensor& out, const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                 kernels::Combine combine) {
  copy_elements(out, input);
  const AlongIndex along(out, axis, index);
  along.run("scatter", out.is_same(input), [&](const kernels::Indices& indices) {
    kernels::scatter(extents(index), strided(out, along.strides), strided(source), indices, combine);
  });
}

/// The last write to a position wins, so scattering the values in sorted order leaves the extreme.
Tensor extremes_by_sorting(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source, bool largest) {
  // Negating floats, instead of sorting downwards, keeps NaN last.
  const bool negated = !largest && source.is_floating_point();
  const Tensor order = argsort(negated ? -source : source, axis, !largest && !negated);
  const Tensor arrived = scatter(input, axis, gather(index, axis, order), gather(source, axis, order));
  return (largest ? maximum : minimum)(arrived, input);
}

const Op scatter_extremes_op =
    primitive("_scatter_extremes", "Tensor input, Axis dim, Tensor index, Tensor src, bool largest")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                   bool largest) {
          run_scatter(out, input, axis, index, source, largest ? kernels::Combine::max : kernels::Combine::min);
        })
        .decomposition<extremes_by_sorting>()
        .checks_values(2, kIndexFitsAxis)
        .batching(Batching::leading);

extern const Op gather_op;

// The source has the shape of the index.
const Op scatter_op =
    primitive("_scatter", "Tensor input, Axis dim, Tensor index, Tensor src, bool accumulate")
        .takes_complex()
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                   bool accumulate) {
          run_scatter(out, input, axis, index, source, accumulate ? kernels::Combine::add : kernels::Combine::replace);
        })
        .pullback(0, reads(2),
                  [](const Derivation& c) {
                    return c.arg<bool>(4) ? c.grad() : scatter(c.grad(), c.arg<int64_t>(1), c.input(2), 0);
                  })
        .pullback(3, reads(2), [](const Derivation& c) { return gather_op(c.grad(), c.arg<int64_t>(1), c.input(2)); })
        .checks_values(2, kIndexFitsAxis)
        .forward(Forward::linear)
        .batching(Batching::leading)
        .in_place();

const Op gather_op =
    primitive("_gather", "Tensor input, Axis dim, Tensor index")
        .takes_complex()
        .shape([](const Tensor& input, int64_t, const Tensor& index) {
          return TensorMeta{index.shape().copy(), input.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, const Tensor& index) {
          const Tensor source = gather_source(input, out);
          const AlongIndex along(source, axis, index);
          along.run("gather", false, [&](const kernels::Indices& indices) {
            kernels::gather(extents(out), strided(out), strided(source, along.strides), indices);
          });
        })
        .pullback(0, reads(2),
                  [](const Derivation& c) {
                    return scatter_op(
                        expanded_zeros(c.shape(0), c.grad().options()), c.arg<int64_t>(1), c.input(2), c.grad(), true);
                  })
        .checks_values(2, kIndexFitsAxis)
        .forward(Forward::linear)
        .batching(Batching::leading);

/// Checks that the index fits `input`, and returns it as int64 with at least one axis.
Tensor checked_index(const Tensor& input, int64_t axis, const Tensor& index, std::string_view op) {
  check(is_index_dtype(index.dtype()), "{}: the index must be int32 or int64, got {}", op, index.dtype());
  const Tensor positions = (index.dim() == 0 ? index.unsqueeze(0) : index).to(DType::int64);
  bool fits = positions.dim() == input.dim();
  for (int64_t other = 0; fits && other < input.dim(); ++other)
    fits = other == axis || positions.shape(other) <= input.shape(other);
  check(fits, "{}: an index of shape {} does not fit an input of shape {} apart from dimension {}", op, index.shape(),
        input.shape(), axis);
  return positions;
}

Tensor scatter_values(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source, bool accumulate,
                      bool in_place = false) {
  const bool is_number = source.impl()->is_number;
  check(is_number || source.dtype() == input.dtype(), "scatter: the input is {}, but the source {}", input.dtype(),
        source.dtype());
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    if (index.sym_numel() == 0 && index.dim() != x.dim()) return x.clone();
    const Tensor positions = checked_index(x, along, index, "scatter");
    Tensor values = source.dim() == 0 ? as_element_of(x, source).expand(positions.shape()) : source;
    check(values.dim() == x.dim(), "scatter: a source of shape {} does not fit an index of shape {}", source.shape(),
          index.shape());
    for (int64_t each = 0; each < x.dim(); ++each) {
      if (values.shape(each) != positions.shape(each)) values = values.narrow(each, 0, positions.shape(each));
    }
    return dispatch({scatter_op, {x, along, positions, values, accumulate}, in_place})[0];
  });
}

template <bool kAccumulates>
Tensor scatter_in_place(const Tensor& input, int64_t axis, const Tensor& index, const Operand& source) {
  scatter_values(input, axis, index, *source, kAccumulates, true);
  return input;
}

constexpr std::string_view kScatter = "Tensor input, int dim, Tensor index, Operand src";
constexpr std::string_view kScatterValue = "Tensor input, int dim, Tensor index, *, Operand value";
constexpr std::string_view kScatterAdd = "Tensor input, int dim, Tensor index, Tensor src";

const Op gather_composites[] = {
    composite<gather>("gather", "Tensor input, int dim, Tensor index"),
    composite<scatter>("scatter", kScatter),
    composite<scatter>("scatter", kScatterValue),
    composite<scatter_add>("scatter_add", kScatterAdd),
    composite<scatter_in_place<false>>("scatter_", kScatter),
    composite<scatter_in_place<false>>("scatter_", kScatterValue),
    composite("scatter_add_", kScatterAdd,
              [](const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source) {
                return scatter_in_place<true>(input, axis, index, source);
              }),
    composite<one_hot>("one_hot", "Tensor tensor, int num_classes=-1").layer(),
};

}  // namespace

Tensor gather(const Tensor& input, int64_t axis, const Tensor& index) {
  const Tensor source = input.dim() == 0 ? input.unsqueeze(0) : input;
  axis = wrap_axis(axis, input.dim());
  if (index.sym_numel() == 0 && (index.dim() != source.dim() || index.dtype() != DType::int64))
    return source.narrow(0, 0, 0).clone().view(index.shape());
  const Tensor values = gather_op(source, axis, checked_index(source, axis, index, "gather"));
  return index.dim() == 0 ? values.squeeze(0) : values;
}

Tensor scatter(const Tensor& input, int64_t axis, const Tensor& index, const Operand& source) {
  return scatter_values(input, axis, index, *source, false);
}
Tensor scatter_add(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source) {
  return scatter_values(input, axis, index, source, true);
}

Tensor detail::scatter_extremes(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                                bool largest) {
  return scatter_extremes_op(
      input.detach(), axis, checked_index(input, axis, index, "scatter_reduce"), source.detach(), largest);
}

Tensor one_hot(const Tensor& labels, SymInt classes) {
  check(labels.dtype() == DType::int64 || labels.dtype() == DType::uint32, "one_hot: the labels must be int64, got {}",
        labels.dtype());
  Shape shape = labels.shape().copy();
  shape.push_back(classes == -1 ? SymInt(amax(labels).item<int64_t>()) + 1 : classes);
  return scatter(expanded_zeros(shape, {DType::int64, labels.device()}), -1, labels.unsqueeze(-1), 1);
}

}  // namespace pullback
