#include "pullback/ops/shape/flip.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/copy.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

template <int64_t axis>
Tensor flip_named_axis(const Tensor& input) {
  check(input.dim() > axis, "flip: needs at least {} dimensions, got shape {}", axis + 1, input.shape());
  return flip(input, axis);
}

const Op flip_op =
    primitive("_flip", "Tensor input, Axis[] dims")
        .takes_complex()
        .shape([](const Tensor& input) {
          return TensorMeta{
              input.shape().copy(), input.dtype(), dense_strides_like(input.shape(), input.geometry().strides)};
        })
        .kernel([](const Tensor& out, const Tensor& input, IntList axes) {
          if (input.numel() == 0) return;
          Ints strides(input.strides().begin(), input.strides().end());
          auto* last = static_cast<std::byte*>(input.data_ptr());
          for (const int64_t axis : axes) {
            last += (input.size(axis) - 1) * strides[axis] * item_size(input.dtype());
            strides[axis] = -strides[axis];
          }
          kernels::copy(extents(out), strided(out), {last, input.dtype(), strides.data()});
        })
        .pullback(0, reads(), [](const Derivation& c) { return flip_op(c.grad(), c.arg<IntList>(1)); })
        .forward(Forward::linear)
        .batching(Batching::leading);

const Op flip_composites[] = {
    composite<roll>("roll", "Tensor input, int[] shifts, int[]? dims=None"),
    composite<rot90>("rot90", "Tensor input, int k=1, int[]? dims=None"),
    composite<flipud>("flipud", "Tensor input"),
    composite<fliplr>("fliplr", "Tensor input"),
    composite<flip>("flip", "Tensor input, int[]... dims"),
};

}  // namespace

Tensor roll(const Tensor& input, ShapeRef shifts, IntList axes) {
  if (axes.empty() && shifts.size() == 1) return roll(input.flatten(), shifts, 0).view(input.shape());
  check(!shifts.empty() && shifts.size() == axes.size(), "roll: got {} shifts for {} dims", shifts.size(), axes.size());
  if (input.sym_numel() == 0) return input.clone();
  Tensor rolled = input;
  for (size_t i = 0; i < axes.size(); ++i) {
    const SymInt size = input.shape(axes[i]), wrapped = (shifts[i] % size + size) % size;
    const Tensors parts = split_with_sizes(rolled, {size - wrapped, wrapped}, axes[i]);
    rolled = cat({parts[1], parts[0]}, axes[i]);
  }
  return rolled;
}

Tensor flip(const Tensor& input, IntList axes) {
  const Ints wrapped = wrap_axes(axes, input.dim(), "flip");
  if (wrapped.empty() || input.dim() == 0) return input.clone();
  return flip_op(input, IntList(wrapped));
}

Tensor flipud(const Tensor& input) { return flip_named_axis<0>(input); }

Tensor fliplr(const Tensor& input) { return flip_named_axis<1>(input); }

Tensor rot90(const Tensor& input, int64_t turns, std::optional<IntList> plane) {
  check(input.dim() >= 2 && (!plane || plane->size() == 2),
        "rot90: expected two dims of a tensor that has at least two, got shape {}", input.shape());
  const Ints axes = plane ? wrap_axes(*plane, input.dim(), "rot90") : Ints{0, 1};
  if (turns % 2 == 0) return turns % 4 == 0 ? input.clone() : flip(input, axes);
  return flip(input, axes[(turns & 3) == 1 ? 1 : 0]).transpose(axes[0], axes[1]);
}

}  // namespace pullback
