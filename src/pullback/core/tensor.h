// The tensor handle. Its methods are the commonest ops, and are defined in the folders that implement those.
//
// `core/` defines what a tensor is and how a call to an op finds its way. A `Tensor` points to a `TensorImpl`, which
// has the dtype, the shape and strides, and the autograd history. Views share a `Storage`, which owns the memory and
// counts the writes to it. `op/` says what an op consists of, and `dispatch/` sends a call through the layers. The
// folder declares the interfaces of those layers and implements none of them, so it does not depend on the ops, on
// autograd or on the compiler.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pullback/core/scalar.h"
#include "pullback/core/tensor_impl.h"

namespace pullback {

class Operand;
class Tensor;
struct ValuesAndIndices;

using TensorList = ListRef<Tensor>;
using Tensors = SmallVector<Tensor, 3>;

struct TensorOptions {
  std::optional<DType> dtype;
  std::optional<Device> device;
};

/// Copies share one tensor, and `const` applies to the handle, not to the elements. A default-made handle is undefined:
/// it stands for None, and using it as a tensor is an error.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  ~Tensor() = default;

  // Assignment rebinds the handle and writes no elements. `t[0] = u` would thus have no effect, so assigning to a
  // temporary does not compile. Use `copy_` or `set_grad`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  bool defined() const { return static_cast<bool>(impl_); }
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }

  DType dtype() const { return impl()->dtype; }
  Device device() const { return impl()->device; }
  Layout layout() const { return impl()->layout; }
  TensorOptions options() const { return {dtype(), device()}; }
  bool is_floating_point() const { return is_floating(dtype()); }
  bool is_complex() const { return pullback::is_complex(dtype()); }
  bool is_inexact() const { return pullback::is_inexact(dtype()); }
  bool is_contiguous() const { return impl()->contiguous; }
  bool is_inference() const { return impl()->storage->is_inference(); }
  int64_t dim() const { return static_cast<int64_t>(shape().size()); }

  // Sizes that may be symbolic. Ops and their rules use these.
  const Geometry& geometry() const { return impl()->geometry; }
  ShapeRef shape() const { return geometry().shape; }
  SymInt shape(int64_t axis) const { return shape()[checked_axis(axis)]; }
  SymInt sym_numel() const { return impl()->numel; }

  // Sizes as numbers.
  IntList sizes() const { return shape().numbers(); }
  IntList strides() const { return ShapeRef(geometry().strides).numbers(); }
  int64_t size(int64_t axis) const { return shape(axis).value(); }
  int64_t stride(int64_t axis) const { return geometry().strides[checked_axis(axis)].value(); }
  int64_t numel() const { return sym_numel().value(); }

  /// The address of the first element. Throws for a tensor that has no memory of its own. Autograd does not see writes
  /// through the pointer.
  void* data_ptr() const {
    const bool is_pending = impl()->storage->capture().pending_uses.load(std::memory_order_acquire) != 0;
    if (is_pending || impl()->wrapper || device() != Device::cpu) [[unlikely]] {
      return unusual_data_ptr();
    }
    return impl()->storage->data() + geometry().offset.value() * item_size(dtype());
  }
  template <class T>
  T* data() const {
    check<TypeError>(dtype() == dtype_of<T>, "data: the elements are {}, not {}", dtype(), dtype_of<T>);
    return static_cast<T*>(data_ptr());
  }

  /// The value of a tensor that has exactly one element.
  Scalar item() const;
  template <class T>
  T item() const {
    return item().to<T>();
  }
  /// The elements in row-major order, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor flat = detach().to(dtype_of<T>).contiguous();
    return std::vector<T>(flat.data<T>(), flat.data<T>() + flat.numel());
  }

  // Autograd.
  bool requires_grad() const {
    return impl()->has_stale_history() ? impl()->base->requires_grad : impl()->requires_grad;
  }
  const Tensor& requires_grad_(bool wanted = true) const;
  bool is_leaf() const { return impl()->has_stale_history() ? !requires_grad() : impl()->is_leaf; }
  /// Undefined until a backward pass has reached this tensor.
  Tensor grad() const { return impl()->grad_slot ? Tensor(impl()->grad_slot->grad) : Tensor(); }
  void set_grad(const Tensor& gradient) const;
  void retain_grad() const;
  Ref<autograd::Node> grad_fn() const;
  /// Adds to the `grad` of every leaf. `gradient` may be left out for a tensor of one element.
  void backward(const Tensor& gradient = {}) const;
  Tensor detach() const;

  // Views and copies.
  Tensor view(ShapeRef shape) const;
  Tensor reshape(ShapeRef shape) const;
  Tensor flatten(int64_t first = 0, int64_t last = -1) const;
  Tensor transpose(int64_t a, int64_t b) const;
  Tensor t() const;
  Tensor permute(IntList axes) const;
  Tensor expand(ShapeRef shape) const;
  Tensor unsqueeze(int64_t axis) const;
  Tensor squeeze(int64_t axis) const;
  Tensor narrow(int64_t axis, SymInt start, SymInt length) const;
  Tensor select(int64_t axis, SymInt index) const;
  Tensor operator[](SymInt index) const { return select(0, index); }
  Tensor squeeze() const;
  Tensor view_as(const Tensor& other) const;
  Tensor expand_as(const Tensor& other) const;
  Tensor slice(int64_t axis, std::optional<SymInt> start, std::optional<SymInt> end = {}, SymInt step = 1) const;
  Tensors split(SymInt length, int64_t axis = 0) const;
  Tensors chunk(int64_t chunks, int64_t axis = 0) const;
  Tensors unbind(int64_t axis = 0) const;
  Tensor repeat(ShapeRef counts) const;
  Tensor flip(IntList axes) const;
  Tensor tril(int64_t offset = 0) const;
  Tensor triu(int64_t offset = 0) const;
  Tensor clone() const;
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  // Pointwise ops.
  Tensor abs() const;
  Tensor neg() const;
  Tensor sign() const;
  Tensor square() const;
  Tensor reciprocal() const;
  Tensor sqrt() const;
  Tensor rsqrt() const;
  Tensor exp() const;
  Tensor expm1() const;
  Tensor log() const;
  Tensor log1p() const;
  Tensor log2() const;
  Tensor log10() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor tan() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor erf() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor round() const;
  Tensor isnan() const;
  Tensor isfinite() const;
  Tensor logical_not() const;
  Tensor conj() const;
  Tensor mul(const Operand& other) const;
  Tensor div(const Operand& other) const;
  Tensor eq(const Operand& other) const;
  Tensor ne(const Operand& other) const;
  Tensor lt(const Operand& other) const;
  Tensor le(const Operand& other) const;
  Tensor gt(const Operand& other) const;
  Tensor ge(const Operand& other) const;
  Tensor add(const Operand& other, Scalar alpha = 1) const;
  Tensor sub(const Operand& other, Scalar alpha = 1) const;
  Tensor pow(const Operand& exponent) const;
  Tensor clamp(const Operand& low, const Operand& high) const;
  Tensor clamp_min(const Operand& low) const;
  Tensor clamp_max(const Operand& high) const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8) const;

  // Products.
  Tensor matmul(const Tensor& other) const;
  Tensor mm(const Tensor& other) const;
  Tensor bmm(const Tensor& other) const;
  Tensor mv(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;

  // Ops along an axis.
  Tensor softmax(int64_t axis) const;
  Tensor log_softmax(int64_t axis) const;
  Tensor cumsum(int64_t axis) const;
  ValuesAndIndices sort(int64_t axis = -1, bool descending = false) const;
  ValuesAndIndices topk(SymInt k, int64_t axis = -1, bool largest = true) const;
  Tensor gather(int64_t axis, const Tensor& index) const;
  Tensor index_select(int64_t axis, const Tensor& positions) const;

  // Reductions over `axes`, or over everything if there are none.
  Tensor sum(IntList axes = {}, bool keepdim = false) const;
  Tensor mean(IntList axes = {}, bool keepdim = false) const;
  Tensor prod(IntList axes = {}, bool keepdim = false) const;
  Tensor amax(IntList axes = {}, bool keepdim = false) const;
  Tensor amin(IntList axes = {}, bool keepdim = false) const;
  Tensor all(IntList axes = {}, bool keepdim = false) const;
  Tensor any(IntList axes = {}, bool keepdim = false) const;
  Tensor logsumexp(IntList axes = {}, bool keepdim = false) const;
  Tensor var(IntList axes = {}, bool unbiased = true, bool keepdim = false) const;
  Tensor std(IntList axes = {}, bool unbiased = true, bool keepdim = false) const;
  Tensor norm(double order = 2, IntList axes = {}, bool keepdim = false) const;
  Tensor max() const;
  Tensor min() const;
  ValuesAndIndices max(int64_t axis, bool keepdim = false) const;
  ValuesAndIndices min(int64_t axis, bool keepdim = false) const;
  Tensor argmax(std::optional<int64_t> axis = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> axis = {}, bool keepdim = false) const;

  // Writes in place.
  const Tensor& copy_(const Operand& source) const;
  const Tensor& fill_(const Operand& value) const;
  const Tensor& zero_() const;
  const Tensor& add_(const Operand& other, Scalar alpha = 1) const;
  const Tensor& sub_(const Operand& other) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& other) const;
  const Tensor& normal_(double mean = 0, double deviation = 1) const;
  const Tensor& uniform_(double low = 0, double high = 1) const;
  const Tensor& relu_() const;
  const Tensor& pow_(const Operand& exponent) const;
  const Tensor& clamp_(const Operand& low, const Operand& high) const;
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const;

  detail::TensorImpl* impl() const {
    if (!impl_) [[unlikely]] {
      refuse_undefined();
    }
    return impl_.get();
  }
  const Ref<detail::TensorImpl>& impl_ref() const { return impl_; }

 private:
  int64_t checked_axis(int64_t axis) const {
    check<IndexError>(dim() > 0, "Dimension specified as {} but tensor has no dimensions", axis);
    return wrap_axis(axis, dim());
  }
  void* unusual_data_ptr() const;
  [[noreturn, gnu::cold]] static void refuse_undefined();

  Ref<detail::TensorImpl> impl_;
};

/// A parameter that takes a tensor or a number.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number);
  /// A symbolic size stays symbolic: it becomes the result of an op, and not a constant.
  Operand(SymInt size);
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : Operand(Scalar(number)) {}
  template <class T>
  Operand(std::complex<T> number) : Operand(Scalar(number)) {}
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }

 private:
  Tensor number_;
  const Tensor* tensor_;
};

/// A tensor over memory that is not Pullback's, which `owner` keeps alive. No strides means contiguous.
Tensor from_memory(void* data, DType dtype, ShapeRef shape, ShapeRef strides, std::shared_ptr<void> owner);

namespace detail {

/// Allocates an uninitialised tensor directly, without going through the dispatch chain. No strides means contiguous.
Tensor allocate_tensor(Shape shape, Shape strides, DType dtype, Device device);

/// A lazy tensor on the CPU: one whose storage gets its memory when compiled code has computed the elements.
Tensor lazy_tensor(Shape shape, Shape strides, DType dtype);

/// The value of a tensor made from a number; nothing for any other tensor.
std::optional<Scalar> number_in(const Tensor& tensor);

/// Whether this is the only reference to the tensor and to its memory, so that the memory may be reused.
bool is_exclusive(const Tensor& tensor);

}  // namespace detail
}  // namespace pullback
