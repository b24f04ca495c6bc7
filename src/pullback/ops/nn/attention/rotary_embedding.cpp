#include "pullback/ops/nn/attention/rotary_embedding.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/rotary.h"
#include "pullback/ops/nn/support/row_operand.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

// The transpose of a rotation turns the other way, so the op is its own pullback.
const Op rotary_embedding_op =
    primitive("_rotary_embedding", "Tensor input, Tensor cosines, Tensor sines, bool inverse")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, const Tensor& cosines, const Tensor& sines, bool inverse) {
          visit_float_or_double(input.dtype(), [&]<class T>(T) {
            kernels::rotate_pairs<T>(extents(input), out.data<T>(), RowOperand<T>(input),
                                     {packed(cosines).data<T>(), packed(sines).data<T>(), cosines.size(1), inverse});
          });
        })
        .decomposition([](const Tensor& input, const Tensor& cosines, const Tensor& sines, bool inverse) {
          const SymInt pairs = cosines.shape(1);
          const Tensors parts = split_with_sizes(input, {pairs, pairs, input.shape(3) - pairs - pairs}, 3);
          const Tensor cosine = cosines.unsqueeze(1), sine = (inverse ? -sines : sines).unsqueeze(1);
          return cat({parts[0] * cosine - parts[1] * sine, parts[1] * cosine + parts[0] * sine, parts[2]}, 3);
        })
        .axes([] { return "blh_,l_->blh_"; })
        .pullback(0, reads(1, 2), [](const Derivation& c) {
          return rotary_embedding_op(c.grad(), c.input(1), c.input(2), !c.arg<bool>(3));
        });

Tensor quarter_turn(const Tensor& x) {
  const SymInt half = x.shape(-1) / 2;
  const Tensors halves = split_with_sizes(x, {half, half}, -1);
  return cat({-halves[1], halves[0]}, -1);
}

const Op rotate_halves_op =
    primitive("_rotate_halves", "Tensor input, Tensor cosines, Tensor sines, bool transposed")
        .shape([](const Tensor& input, const Tensor& cosines, const Tensor& sines) {
          const auto fits = [&](const Tensor& table) {
            return table.dtype() == input.dtype() && table.dim() > 0 && broadcasts_to(table.shape(), input.shape()) &&
                   table.shape(-1) == input.shape(-1);
          };
          check(is_float_or_double(input.dtype()) && fits(cosines) && fits(sines) && input.shape(-1) % 2 == 0,
                "rotate_halves: tables of shapes {} and {} do not fit {}", cosines.shape(), sines.shape(),
                input.shape());
          Shape strides = dense_strides_like(input.shape(), input.geometry().strides);
          return TensorMeta{input.shape().copy(), input.dtype(), strides.back() == 1 ? std::move(strides) : Shape()};
        })
        .kernel(
            [](const Tensor& out, const Tensor& input, const Tensor& cosines, const Tensor& sines, bool transposed) {
              const auto whole = [&](const Tensor& table) {
                return plain_view(table, {out.shape().copy(), ShapeRef(broadcast_strides(table, out.dim())).copy(),
                                          table.geometry().offset});
              };
              visit_float_or_double(input.dtype(), [&]<class T>(T) {
                kernels::rotate_halves<T>(extents(out), out.data<T>(), out.strides().data(), RowOperand<T>(input),
                                          RowOperand<T>(whole(cosines)), RowOperand<T>(whole(sines)), transposed);
              });
            })
        .decomposition([](const Tensor& input, const Tensor& cosines, const Tensor& sines, bool transposed) {
          return transposed ? input * cosines - quarter_turn(input * sines)
                            : input * cosines + quarter_turn(input) * sines;
        })
        .pullback(0, reads(1, 2), [](const Derivation& c) {
          return rotate_halves_op(c.grad(), c.input(1), c.input(2), !c.arg<bool>(3));
        });

const Op rotary_embedding_composite =
    composite<rotary_embedding>("rotary_embedding", "Tensor input, Tensor cosines, Tensor sines").layer();

}  // namespace

Tensor detail::rotate_halves(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  return rotate_halves_op(x, cosines, sines, false);
}

Tensor rotary_embedding(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  check(x.dim() == 4, "rotary_embedding: the input must be [rows, length, heads, head_width], got shape {}", x.shape());
  check(
      cosines.dim() == 2 && cosines.shape() == sines.shape() && cosines.shape(0) == x.shape(1) &&
          cosines.shape(1) + cosines.shape(1) <= x.shape(3),
      "rotary_embedding: for an input of shape {}, the cosines and sines must both be [{}, pairs] with at most {} / 2 "
      "pairs, got {} and {}",
      x.shape(), x.shape(1), x.shape(3), cosines.shape(), sines.shape());
  return in_full_precision("rotary_embedding", x, [&](const Tensor& input) {
    return rotary_embedding_op(input, cosines.to(input.dtype()), sines.to(input.dtype()), false);
  });
}

}  // namespace pullback
