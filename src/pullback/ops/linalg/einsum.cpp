#include "pullback/ops/linalg/einsum.h"

#include <map>
#include <numeric>
#include <string>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/diagonal.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

/// One number for each axis. A letter is its code, and the axes under an ellipsis are ..., -2, -1.
using Labels = Ints;

int64_t label_position(IntList labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

/// `hidden` is the number of axes that an ellipsis stands for.
Labels parse_labels(std::string_view term, int64_t hidden) {
  Labels labels;
  const size_t ellipsis = term.find("...");
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int64_t label = -hidden; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else {
      const auto letter = static_cast<unsigned char>(term[i]);
      check((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
            "einsum: '{}' must consist of letters and at most one ellipsis", term);
      labels.push_back(letter);
    }
  }
  return labels;
}

/// A view with one axis for each of `order`: a diagonal where a label repeats, and of size 1 where it is absent.
Tensor aligned_to(Tensor operand, Labels labels, IntList order) {
  Ints permutation;
  for (const int64_t label : order) {
    if (!IntList(labels).contains(label)) {
      operand = operand.unsqueeze(-1);
      labels.push_back(label);
    }
    while (std::ranges::count(labels, label) > 1) {
      const int64_t first = label_position(labels, label);
      labels.erase(labels.begin() + first);
      const int64_t second = label_position(labels, label);
      labels.erase(labels.begin() + second);
      check(operand.shape(first) == operand.shape(second + 1), "einsum: one subscript names sizes {} and {}",
            operand.shape(first), operand.shape(second + 1));
      operand = diagonal(operand, 0, first, second + 1);
      labels.push_back(label);
    }
  }
  for (const int64_t label : order) permutation.push_back(label_position(labels, label));
  return operand.permute(permutation);
}

/// The axes of `groups`, one group after another, as a batch of matrices.
Tensor as_matrices(const Tensor& tensor, const std::array<IntList, 4>& groups) {
  Ints order;
  Shape shape;
  for (const IntList group : groups) {
    order.append(group.begin(), group.end());
    shape.push_back(1);
    for (const int64_t axis : group) shape.back() *= tensor.shape(axis);
  }
  return tensor.permute(order).reshape(ShapeRef(shape).first(3));
}

/// The sum of a * b over `axes`, which stay with size 1, as one matrix product.
Tensor sum_of_products(Tensor a, Tensor b, IntList axes) {
  Ints batch, rows, inner, columns;
  for (int64_t axis = 0; axis < a.dim(); ++axis) {
    const bool in_a = a.shape(axis) != 1, in_b = b.shape(axis) != 1, summed = axes.contains(axis);
    if (summed && in_a && !in_b) a = sum(a, axis, true, a.dtype());
    if (summed && in_b && !in_a) b = sum(b, axis, true, b.dtype());
    (in_a && in_b ? (summed ? inner : batch) : in_a ? rows : columns).push_back(axis);
  }
  if (inner.empty()) return a * b;
  const Tensor product =
      matmul(as_matrices(a, {batch, rows, inner, columns}), as_matrices(b, {batch, inner, columns, rows}));
  Shape shape;
  Ints places(a.dim());
  for (const Ints* group : {&batch, &rows, &columns, &inner}) {
    for (const int64_t axis : *group) {
      places[axis] = std::ssize(shape);
      shape.push_back(group == &inner ? SymInt(1) : (group == &columns ? b : a).shape(axis));
    }
  }
  return product.reshape(shape).permute(places);
}

Tensor contract_labels(TensorList operands, const std::vector<Labels>& labels, IntList output, std::string_view op) {
  Labels order(output.begin(), output.end());
  for (const Labels& each : labels) {
    for (const int64_t label : each) {
      if (!IntList(order).contains(label)) order.push_back(label);
    }
  }
  Tensors aligned;
  Shape sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    aligned.push_back(aligned_to(operands[i], labels[i], order));
    broadcast_into(sizes, aligned.back().shape(), op);
  }
  const auto finished_by = [&](size_t last) {
    Ints axes;
    for (int64_t axis = std::ssize(output); axis < std::ssize(order); ++axis) {
      const auto lacks_axis = [&](const Tensor& later) { return later.shape(axis) == 1; };
      if (std::ranges::all_of(TensorList(aligned).from(last + 1), lacks_axis)) axes.push_back(axis);
    }
    return axes;
  };
  Tensor total = aligned[0];
  if (aligned.size() == 1 && order.size() > output.size()) total = total.sum(finished_by(0), true);
  for (size_t i = 1; i < aligned.size(); ++i) total = sum_of_products(total, aligned[i], finished_by(i));
  return total.view(ShapeRef(sizes).first(output.size()));
}

const Op einsum_composites[] = {
    composite<bilinear>("bilinear", "Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None"),
    composite<einsum>("_einsum", "str equation, Tensor[] operands"),
    composite<tensordot>("_tensordot", "Tensor a, Tensor b, int[] a_dims, int[] b_dims"),
    composite<inner>("inner", "Tensor input, Tensor other"),
};

}  // namespace

Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias) {
  check(weight.dim() == 3 && a.dim() > 0 && b.shape() == leading_sizes_and(a, a.dim() - 1, weight.shape(2)) &&
            a.shape(-1) == weight.shape(1),
        "bilinear: the inputs {} and {} do not fit the weight {}", a.shape(), b.shape(), weight.shape());
  check(!bias.defined() || bias.shape() == weight.shape(0), "bilinear: the bias must have shape [{}]", weight.shape(0));
  const Tensor partial = unflatten(linear(b, weight.flatten(0, 1)), -1, weight.shape().first(2));
  const Tensor products = partial * a.unsqueeze(-2), result = products.sum(-1).to(products.dtype());
  return bias.defined() ? result + bias : result;
}

Tensor einsum(std::string_view equation, TensorList operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view terms = std::string_view(text).substr(0, arrow);
  check(std::ranges::count(terms, ',') + 1 == std::ssize(operands), "einsum: '{}' does not fit {} operands", equation,
        operands.size());
  std::vector<Labels> labels;
  std::map<int64_t, int> uses;
  int64_t hidden = 0;
  for (const Tensor& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int64_t unnamed = operand.dim() - std::ssize(parse_labels(term, 0));
    labels.push_back(parse_labels(term, unnamed));
    check(std::ssize(labels.back()) == operand.dim(), "einsum: the subscripts '{}' do not fit an operand of shape {}",
          term, operand.shape());
    hidden = std::max(hidden, unnamed);
    for (const int64_t label : labels.back()) ++uses[label];
  }
  Labels output;
  if (arrow != std::string::npos) {
    output = parse_labels(std::string_view(text).substr(arrow + 2), hidden);
  } else {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) output.push_back(label);
    }
  }
  for (const int64_t label : output) {
    check(uses.contains(label) && std::ranges::count(output, label) == 1,
          "einsum: each subscript of the result of '{}' must appear once there, and in an operand", equation);
  }
  return contract_labels(operands, labels, output, "einsum");
}

Tensor tensordot(const Tensor& a, const Tensor& b, IntList a_axes, IntList b_axes) {
  check(a_axes.size() == b_axes.size() && std::ssize(a_axes) <= std::min(a.dim(), b.dim()),
        "tensordot: cannot pair {} dims of shape {} with {} of {}", a_axes.size(), a.shape(), b_axes.size(), b.shape());
  const Ints left = wrap_axes(a_axes, a.dim(), "tensordot"), right = wrap_axes(b_axes, b.dim(), "tensordot");
  std::vector<Labels> labels{Labels(a.dim()), Labels(b.dim())};
  std::iota(labels[0].begin(), labels[0].end(), 0);
  std::iota(labels[1].begin(), labels[1].end(), a.dim());
  for (size_t i = 0; i < left.size(); ++i) labels[1][right[i]] = left[i];
  Labels output;
  for (const Labels& each : labels) {
    for (const int64_t label : each) {
      if (!IntList(left).contains(label)) output.push_back(label);
    }
  }
  return contract_labels({a, b}, labels, output, "tensordot");
}

Tensor inner(const Tensor& a, const Tensor& b) {
  if (a.dim() == 0 || b.dim() == 0) return a * b;
  check(a.shape(-1) == b.shape(-1), "inner: the last dimensions of {} and {} differ", a.shape(), b.shape());
  return tensordot(a, b, -1, -1);
}

}  // namespace pullback
