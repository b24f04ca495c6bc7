#include "pullback/ops/shape/view_as_real.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/copy.h"

namespace pullback {
namespace {

using namespace detail;

bool lies_in_pairs(const Geometry& parts) {
  for (size_t axis = 0; axis + 1 < parts.shape.size(); ++axis) {
    if (parts.strides[axis] % 2 != 0 && parts.shape[axis] > 1) return false;
  }
  return parts.strides.back() == 1 && parts.offset % 2 == 0;
}

const Op view_as_real_composites[] = {
    composite<real>("_real", "Tensor input"),
    composite<imag>("_imag", "Tensor input"),
};

}  // namespace

const Op detail::view_as_real_op =
    primitive("view_as_real", "Tensor input")
        .view([](const Tensor& input) {
          check(input.is_complex(), "view_as_real is only supported for complex tensors, got {}", input.dtype());
          return geometry_of_parts(input.geometry());
        })
        .view_dtype(real_dtype)
        .axes([] { return "...->..._"; })
        .pullback(0, reads(), [](auto& c) { return as_complex(c.grad()); });

const Op detail::view_as_complex_op =
    primitive("view_as_complex", "Tensor input")
        .view([](const Tensor& input) {
          const Geometry& parts = input.geometry();
          check(is_float_or_double(input.dtype()) && input.dim() > 0 && input.shape(-1) == 2,
                "view_as_complex: expected float32 or float64 with a last dimension of size 2, got {} of shape {}",
                input.dtype(), input.shape());
          check(lies_in_pairs(parts),
                "view_as_complex: the last stride must be 1 and the others and the offset even, got {} and offset {}; "
                "call contiguous() or clone() first",
                parts.strides, parts.offset);
          return geometry_of_pairs(parts);
        })
        .view_dtype(complex_dtype)
        .axes([] { return "..._->..."; })
        .pullback(0, reads(), [](auto& c) { return view_as_real(c.grad()); })
        .tangent([](auto& c) { return as_complex(c.grad()); });

Tensor view_as_real(const Tensor& input) { return view_as_real_op(input); }
Tensor view_as_complex(const Tensor& input) { return view_as_complex_op(input); }
Tensor real(const Tensor& input) { return input.is_complex() ? view_as_real(input).select(-1, 0) : input; }

Tensor imag(const Tensor& input) {
  check(input.is_complex(), "imag is not implemented for tensors with non-complex dtypes, got {}", input.dtype());
  return view_as_real(input).select(-1, 1);
}

Tensor detail::as_complex(const Tensor& parts) {
  // A batched or sharded tensor does not show the strides that its elements really have.
  const bool is_viewable = parts.impl()->wrapper_kind == Wrapper::none && lies_in_pairs(parts.geometry());
  return view_as_complex(is_viewable ? parts : clone(parts, MemoryFormat::contiguous));
}

}  // namespace pullback
