#include "pullback/ops/shape/reshape.h"

#include <numeric>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Ints identity_order(int64_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

constexpr auto kSameAxes = [] { return "...->..."; };

const Op view_op =
    primitive("_view", "Tensor input, Shape size")
        .view([](const Tensor& input, ShapeRef shape) {
          const Geometry& old = input.geometry();
          std::optional<Shape> strides = reshaped_strides(old.shape, old.strides, shape);
          check(strides.has_value(),
                "view size is not compatible with input tensor's size and stride: {} with strides {} has no view as "
                "{}. Use .reshape(...) instead",
                old.shape, old.strides, shape);
          return Geometry{shape.copy(), std::move(*strides), old.offset};
        })
        .form(KernelForm::reshape)
        .pullback(0, reads(), [](auto& c) { return reshape(c.grad(), c.shape(0)); })
        .tangent([](const Derivation& c) { return reshape(c.grad(), c.arg<ShapeRef>(1)); });

const Op permute_op =
    primitive("_permute", "Tensor input, int[] dims")
        .view([](const Tensor& input, IntList axes) {
          Geometry moved = input.geometry();
          for (size_t i = 0; i < axes.size(); ++i) {
            moved.shape[i] = input.geometry().shape[axes[i]];
            moved.strides[i] = input.geometry().strides[axes[i]];
          }
          return moved;
        })
        .axes([](const Tensor&, IntList axes) {
          const auto letter = [](int64_t axis) { return static_cast<char>('a' + axis); };
          std::string before, after;
          for (int64_t i = 0; i < std::ssize(axes); ++i) {
            before += letter(i);
            after += letter(axes[i]);
          }
          return before + "->" + after;
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    const auto axes = c.arg<IntList>(1);
                    Ints inverse(axes.size());
                    for (size_t i = 0; i < axes.size(); ++i) inverse[axes[i]] = static_cast<int64_t>(i);
                    return permute_op(c.grad(), inverse);
                  })
        .batching([](const BatchedCall& b) {
          Ints axes{0};
          for (const int64_t axis : b.call.args[1].as<IntList>()) axes.push_back(axis + 1);
          return permute_op.results(b.call.input(0), axes);
        });

// The rank stays the same.
const Op expand_op =
    primitive("_expand", "Tensor input, Shape size")
        .view([](const Tensor& input, ShapeRef shape) {
          Geometry grown{shape.copy(), input.geometry().strides, input.geometry().offset};
          for (size_t axis = 0; axis < shape.size(); ++axis) {
            if (shape[axis] != input.shape()[axis]) grown.strides[axis] = 0;
          }
          return grown;
        })
        .axes(kSameAxes)
        .pullback(0, reads(), [](auto& c) { return c.grad(); });

const Op alias_op =
    primitive("_alias", "Tensor input")
        .view([](const Tensor& input) { return input.geometry(); })
        .axes(kSameAxes)
        .pullback(0, reads(), [](auto& c) { return c.grad(); });

const Op detach_op =
    primitive("detach", "Tensor input")
        .view([](const Tensor& input) { return input.geometry(); })
        .axes(kSameAxes)
        .detaches();

/// `shape` with its -1 replaced by the size that gives `count` elements.
Shape infer_sizes(ShapeRef shape, SymInt count) {
  Shape sizes = shape.copy();
  SymInt* unknown = nullptr;
  SymInt known = 1;
  for (SymInt& size : sizes) {
    check(size >= 0 || (size == -1 && unknown == nullptr), "invalid shape {}: only one size may be -1, and none lower",
          shape);
    if (size == -1) {
      unknown = &size;
    } else {
      known *= size;
    }
  }
  check(unknown == nullptr || known != 0, "cannot reshape {} elements into shape {}: the -1 could be any size", count,
        shape);
  if (unknown != nullptr) *unknown = count / known;
  check(element_count(sizes) == count, "shape '{}' is invalid for input of size {}", shape, count);
  return sizes;
}

/// The input's shape with `count` axes from `first` replaced by `sizes`.
Shape spliced_shape(const Tensor& input, int64_t first, int64_t count, ShapeRef sizes) {
  Shape shape(input.shape().begin(), input.shape().begin() + first);
  shape.append(sizes.begin(), sizes.end());
  shape.append(input.shape().begin() + first + count, input.shape().end());
  return shape;
}

const Op reshape_composites[] = {
    composite<view>("view", "Tensor input, Shape... size"),
    composite<reshape>("reshape", "Tensor input, Shape... shape"),
    composite<view_as>("view_as", "Tensor input, Tensor other"),
    composite<reshape_as>("reshape_as", "Tensor input, Tensor other"),
    composite<flatten>("flatten", "Tensor input, int start_dim=0, int end_dim=-1"),
    composite<unflatten>("unflatten", "Tensor input, int dim, int[] sizes"),
    composite<unsqueeze>("unsqueeze", "Tensor input, int dim"),
    composite("squeeze", "Tensor input, int[]?... dim=None",
              [](const Tensor& x, std::optional<IntList> axes) { return axes ? squeeze(x, *axes) : squeeze(x); }),
    composite<permute>("permute", "Tensor input, int[]... dims"),
    composite<transpose>("transpose", "Tensor input, int dim0, int dim1"),
    composite("t", "Tensor input", [](const Tensor& input) { return input.t(); }),
    composite<movedim>("movedim", "Tensor input, int[] source, int[] destination"),
    composite<expand>("expand", "Tensor input, Shape... size"),
    composite<expand_as>("expand_as", "Tensor input, Tensor other"),
    composite<ravel>("ravel", "Tensor input"),
};

}  // namespace

Tensor view(const Tensor& input, ShapeRef shape) { return view_op(input, infer_sizes(shape, input.sym_numel())); }
Tensor alias(const Tensor& input) { return alias_op(input); }

Tensor reshape(const Tensor& input, ShapeRef shape) {
  const Shape sizes = infer_sizes(shape, input.sym_numel());
  const bool viewable = input.is_contiguous() || reshaped_strides(input.shape(), input.geometry().strides, sizes);
  return viewable ? view_op(input, sizes) : view_op(contiguous(input), sizes);
}

Tensor flatten(const Tensor& input, int64_t first, int64_t last) {
  first = wrap_axis(first, input.dim());
  last = wrap_axis(last, input.dim());
  check(first <= last, "flatten: start_dim {} cannot come after end_dim {}", first, last);
  if (input.dim() == 0) return view(input, {1});
  if (first == last) return input;
  return reshape(
      input, spliced_shape(input, first, last + 1 - first, element_count(input.shape().first(last + 1).from(first))));
}

Tensor unflatten(const Tensor& input, int64_t axis, ShapeRef sizes) {
  check(!sizes.empty(), "unflatten: sizes must not be empty");
  const Shape pieces = infer_sizes(sizes, input.shape(axis));
  return view_op(input, spliced_shape(input, wrap_axis(axis, input.dim()), 1, pieces));
}

Tensor unsqueeze(const Tensor& input, int64_t axis) {
  return view_op(input, spliced_shape(input, wrap_axis(axis, input.dim() + 1), 0, {1}));
}

Tensor squeeze(const Tensor& input) { return squeeze(input, identity_order(input.dim())); }

Tensor squeeze(const Tensor& input, IntList axes) {
  const Ints chosen = wrap_axes(axes, input.dim(), "squeeze");
  Shape shape;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    if (input.shape(axis) != 1 || !IntList(chosen).contains(axis)) shape.push_back(input.shape(axis));
  }
  return view_op(input, shape);
}

Tensor permute(const Tensor& input, IntList axes) {
  check(std::ssize(axes) == input.dim(), "permute: got {} dims for a tensor of shape {}", axes.size(), input.shape());
  return permute_op(input, wrap_axes(axes, input.dim(), "permute"));
}

Tensor transpose(const Tensor& input, int64_t a, int64_t b) {
  Ints order = identity_order(input.dim());
  a = wrap_axis(a, input.dim());
  b = wrap_axis(b, input.dim());
  if (a != b) std::swap(order[a], order[b]);
  return permute_op(input, order);
}

Tensor matrix_transpose(const Tensor& input) { return transpose(input, -2, -1); }

Tensor movedim(const Tensor& input, IntList sources, IntList destinations) {
  check(sources.size() == destinations.size(), "movedim: got {} sources and {} destinations", sources.size(),
        destinations.size());
  const Ints from = wrap_axes(sources, input.dim(), "movedim");
  const Ints to = wrap_axes(destinations, input.dim(), "movedim");
  Ints order;
  int64_t unmoved = 0;
  for (int64_t place = 0; place < input.dim(); ++place) {
    while (IntList(from).contains(unmoved)) ++unmoved;
    const int64_t* moved = std::ranges::find(to, place);
    order.push_back(moved != to.end() ? from[moved - to.begin()] : unmoved++);
  }
  return permute_op(input, order);
}

Tensor expand(const Tensor& input, ShapeRef shape) {
  const int64_t added = std::ssize(shape) - input.dim();
  Shape sizes = shape.copy();
  for (int64_t axis = 0; added >= 0 && axis < input.dim(); ++axis) {
    if (sizes[added + axis] == -1) sizes[added + axis] = input.shape(axis);
  }
  check(broadcasts_to(input.shape(), sizes) && std::ranges::all_of(sizes, [](SymInt size) { return size >= 0; }),
        "expand: cannot expand shape {} to {}: only a size of 1 can change", input.shape(), shape);
  if (added == 0) return expand_op(input, sizes);
  return expand_op(view_op(input, spliced_shape(input, 0, 0, Shape(added, 1))), sizes);
}

Tensor Tensor::detach() const { return detach_op(*this); }
Tensor Tensor::view(ShapeRef shape) const { return pullback::view(*this, shape); }
Tensor Tensor::reshape(ShapeRef shape) const { return pullback::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t first, int64_t last) const { return pullback::flatten(*this, first, last); }
Tensor Tensor::transpose(int64_t a, int64_t b) const { return pullback::transpose(*this, a, b); }
Tensor Tensor::permute(IntList axes) const { return pullback::permute(*this, axes); }
Tensor Tensor::expand(ShapeRef shape) const { return pullback::expand(*this, shape); }
Tensor Tensor::unsqueeze(int64_t axis) const { return pullback::unsqueeze(*this, axis); }
Tensor Tensor::squeeze(int64_t axis) const { return pullback::squeeze(*this, IntList(axis)); }

Tensor Tensor::t() const {
  check(dim() <= 2, "t() expects a tensor with at most 2 dimensions, got shape {}", shape());
  return transpose(0, -1);
}

Tensor ravel(const Tensor& input) { return input.contiguous().view(input.sym_numel()); }

Tensor view_as(const Tensor& input, const Tensor& other) { return view(input, other.shape()); }

Tensor reshape_as(const Tensor& input, const Tensor& other) { return reshape(input, other.shape()); }

Tensor expand_as(const Tensor& input, const Tensor& other) { return expand(input, other.shape()); }

}  // namespace pullback
