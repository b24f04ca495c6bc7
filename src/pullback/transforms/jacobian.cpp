#include "pullback/transforms/jacobian.h"

#include "pullback/ops/creation/arange.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"

namespace pullback::func {
namespace {

Shape element_counts(TensorList tensors) {
  Shape counts;
  for (const Tensor& tensor : tensors) counts.push_back(tensor.sym_numel());
  return counts;
}

/// One complex number cannot hold the derivatives of a function that is not holomorphic.
void refuse_complex(TensorList inputs, TensorList outputs) {
  check(std::ranges::none_of(inputs, &Tensor::is_complex) && std::ranges::none_of(outputs, &Tensor::is_complex),
        "a Jacobian needs real inputs and outputs, but one is complex; use view_as_real and view_as_complex");
}

SymInt total_of(ShapeRef counts) {
  SymInt total = 0;
  for (const SymInt count : counts) total += count;
  return total;
}

Shape joined_shape(ShapeRef outer, ShapeRef inner) {
  Shape shape = outer.copy();
  shape.append(inner.begin(), inner.end());
  return shape;
}

/// `count` rows, from row `first` on, of the identity matrix over all the tensors' elements. The rows are split into
/// one piece for each tensor, shaped like it.
Tensors unit_vectors(TensorList tensors, SymInt first, SymInt count) {
  Tensors pieces;
  for (const Tensor& tensor : tensors) {
    const TensorOptions on_device{.device = tensor.device()};
    const Tensor hot = eq((arange(count, on_device) + first).unsqueeze(1), arange(tensor.sym_numel(), on_device));
    pieces.push_back(hot.to(tensor.dtype()).view(joined_shape(count, tensor.shape())));
    first = first - tensor.sym_numel();
  }
  return pieces;
}

}  // namespace

Derivatives jacrev(Differentiated function, TensorList primals, std::optional<int64_t> chunk_size) {
  check<ValueError>(
      chunk_size.value_or(1) > 0, "jacrev: chunk_size must be greater than 0, got {}", chunk_size.value_or(1));
  Vjp pullback(function, primals);
  const Tensors& values = pullback.outputs.values;
  refuse_complex(primals, values);
  const Shape counts = element_counts(values);
  const SymInt total = total_of(counts);
  std::vector<Tensors> chunks(primals.size());
  SymInt done = 0;
  do {
    const SymInt count = chunk_size ? std::min<SymInt>(*chunk_size, total - done) : total;
    const Tensors rows =
        vmap([&](TensorList cotangents) { return pullback(cotangents); }, unit_vectors(values, done, count));
    for (size_t i = 0; i < rows.size(); ++i) chunks[i].push_back(rows[i]);
    done += count;
  } while (done < total);

  Tensors blocks(values.size() * primals.size());
  for (size_t input = 0; input < primals.size(); ++input) {
    const Tensors parts = split_with_sizes(chunks[input].size() == 1 ? chunks[input][0] : cat(chunks[input]), counts);
    for (size_t output = 0; output < values.size(); ++output) {
      blocks[output * primals.size() + input] =
          parts[output].reshape(joined_shape(values[output].shape(), primals[input].shape()));
    }
  }
  return {std::move(pullback.outputs), std::move(blocks)};
}

Derivatives jacfwd(Differentiated function, TensorList primals, Randomness randomness) {
  const Shape counts = element_counts(primals);
  const SymInt total = total_of(counts);
  size_t value_count = 0;
  auto [results, batched] = detail::map_over_batch(
      [&](TensorList tangents) {
        auto [outputs, all] = jvp(function, primals, tangents);
        value_count = outputs.values.size();
        for (const Tensors* list : {&outputs.values, &outputs.aux}) all.append(list->begin(), list->end());
        return std::move(all);
      },
      unit_vectors(primals, 0, total), {}, randomness);

  // The results are a tangent for each value, then the values, and then `aux`.
  Derivatives jacobian;
  for (size_t i = value_count; i < results.size(); ++i) {
    Tensors& list = i < 2 * value_count ? jacobian.outputs.values : jacobian.outputs.aux;
    list.push_back(batched[i] ? results[i][0] : results[i]);
  }
  refuse_complex(primals, jacobian.outputs.values);
  for (size_t output = 0; output < value_count; ++output) {
    const ShapeRef shape = jacobian.outputs.values[output].shape();
    const Tensor columns =
        batched[output] ? results[output] : results[output].expand(joined_shape(total, shape)).contiguous();
    const Tensors parts = split_with_sizes(movedim(columns, 0, -1), counts, -1);
    for (size_t input = 0; input < primals.size(); ++input) {
      jacobian.derivatives.push_back(parts[input].reshape(joined_shape(shape, primals[input].shape())));
    }
  }
  return jacobian;
}

Tensors hessian(Differentiated function, TensorList primals) {
  return jacfwd([&](TensorList inputs) { return jacrev(function, inputs).derivatives; }, primals).derivatives;
}

}  // namespace pullback::func
