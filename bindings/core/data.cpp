// Tensors from and to Python's own data: nested lists and buffers.
#include <nanobind/stl/complex.h>

#include "bindings/casters.h"
#include "bindings/core/release.h"
#include "bindings/core/tensor_type.h"
#include "bindings/ops/arguments.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback::python {
namespace {

DType dtype_of_buffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  if (format.size() >= 2 && std::string_view("@=<").find(format[0]) != std::string_view::npos) format.remove_prefix(1);
  // The codes of Python's `struct`. A buffer cannot hold bfloat16.
  const auto fits = [&](DType dtype) {
    if (is_complex(dtype)) return format == (dtype == DType::complex64 ? "Zf" : "Zd");
    std::string_view codes = is_signed(dtype) ? "bhilqn" : "BHILQN";
    if (is_floating(dtype)) codes = dtype == DType::bfloat16 ? "" : "efd";
    if (dtype == DType::boolean) codes = "?";
    return format.size() == 1 && codes.find(format[0]) != std::string_view::npos && item_size(dtype) == buffer.itemsize;
  };
  const auto* found = std::ranges::find_if(kAllDTypes, fits);
  check<TypeError>(
      found != kAllDTypes.end(),
      "can't convert an array of format '{}'. The supported types are float64, float32, float16, complex64, "
      "complex128, signed and unsigned integers and bool, in native byte order",
      buffer.format);
  return *found;
}

/// Shares the memory, and keeps the object alive.
Tensor from_buffer(nb::handle object) {
  const std::shared_ptr<Py_buffer> buffer(new Py_buffer{}, [](Py_buffer* held) {
    release_with_gil([&] { PyBuffer_Release(held); });
    delete held;
  });
  if (PyObject_GetBuffer(object.ptr(), buffer.get(), PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  const DType dtype = dtype_of_buffer(*buffer);
  Shape shape, strides;
  for (int axis = 0; axis < buffer->ndim; ++axis) {
    check<ValueError>(buffer->strides[axis] % buffer->itemsize == 0,
                      "the array's strides are not multiples of its element size; copy it first");
    shape.push_back(buffer->shape[axis]);
    strides.push_back(buffer->strides[axis] / buffer->itemsize);
  }
  return from_memory(buffer->buf, dtype, shape, strides, buffer);
}

/// NumPy's arrays and scalars. Other buffers, such as an `array.array`, count as sequences of numbers.
bool is_array(nb::handle object) { return PyObject_CheckBuffer(object.ptr()) != 0 && nb::hasattr(object, "astype"); }

/// Has NumPy make the copy, because the original may have strides that a tensor cannot, such as negative ones.
Tensor copy_of_array(nb::handle array) { return from_buffer(array.attr("copy")()); }

/// Reads nested sequences into one list of numbers.
class NestedData {
 public:
  explicit NestedData(nb::handle data) { read(data, 0); }

  Tensor to_tensor(std::optional<DType> wanted) const {
    const DType dtype = wanted.value_or(found_.value_or(default_dtype()));
    const DType wide = kind_of(dtype) == DTypeKind::integer ? DType::int64 : promote_types(dtype, DType::float64);
    const Tensor values = pullback::detail::allocate_tensor(shape_, {}, wide, Device::cpu);
    for (size_t i = 0; i < numbers_.size(); ++i) {
      if (wide == DType::complex128) {
        values.data<std::complex<double>>()[i] = numbers_[i].to<std::complex<double>>();
      } else if (wide == DType::float64) {
        values.data<double>()[i] = numbers_[i].to<double>();
      } else {
        pullback::detail::check_fits(numbers_[i], dtype);
        values.data<int64_t>()[i] =
            dtype == DType::uint64 && numbers_[i].to<double>() > 0
                ? static_cast<int64_t>(numbers_[i].to<uint64_t>())
                : numbers_[i].to<int64_t>();
      }
    }
    return pullback::detail::packed(values, dtype);
  }

 private:
  void read(nb::handle item, size_t depth) {
    if (is_tensor(item) || is_array(item)) {
      // The elements keep the array's dtype, where plain floats would take the default one.
      include(is_tensor(item) ? tensor_in(item).dtype() : copy_of_array(item).dtype());
      const Scoped typed(within_array_, true);
      // A tensor of one element counts as a number wherever it is nested.
      read(item.attr(depth > 0 && is_tensor(item) && tensor_in(item).numel() == 1 ? "item" : "tolist")(), depth);
    } else if (const std::optional<Scalar> number = as_number(item)) {
      check<ValueError>(depth == shape_.size(), "expected a sequence of length {} at dim {}, but got a number",
                        depth < shape_.size() ? shape_[depth] : 0, depth);
      if (!within_array_) include(dtype_for_number(number->dtype()));
      numbers_.push_back(*number);
    } else {
      read_sequence(item, depth);
    }
  }

  void read_sequence(nb::handle sequence, size_t depth) {
    check<TypeError>(PySequence_Check(sequence.ptr()) != 0 && !PyUnicode_Check(sequence.ptr()),
                     "cannot make a tensor from data of type {}", class_name(sequence));
    check<ValueError>(depth < kMostAxes, "too many dimensions: a tensor has at most {}", kMostAxes);
    const nb::tuple items(sequence);
    if (depth == shape_.size() && numbers_.empty()) shape_.push_back(static_cast<int64_t>(items.size()));
    check<ValueError>(depth < shape_.size(), "expected a number at dim {}, but got a sequence", depth);
    check<ValueError>(shape_[depth] == static_cast<int64_t>(items.size()),
                      "expected sequence of length {} at dim {} (got {})", shape_[depth], depth, items.size());
    for (const nb::handle item : items) read(item, depth + 1);
  }

  void include(DType dtype) { found_ = promote_types(found_.value_or(dtype), dtype); }

  Shape shape_;
  std::vector<Scalar> numbers_;
  std::optional<DType> found_;
  bool within_array_ = false;
};

template <class T>
nb::object nested_list(const T*& next, IntList sizes) {
  if (sizes.empty()) return nb::cast(*next++);
  nb::list list;
  for (int64_t i = 0; i < sizes[0]; ++i) list.append(nested_list(next, sizes.from(1)));
  return list;
}

template <class T>
nb::object to_nested_list(const Tensor& tensor) {
  const NoGrad no_grad;
  const Tensor values = tensor.to(dtype_of<T>).contiguous();
  const T* next = values.data<T>();
  return nested_list(next, tensor.sizes());
}

nb::object to_list(const Tensor& tensor) {
  if (tensor.dim() == 0) return to_python(tensor.item());
  // Reading the address runs any deferred ops. The conversion that follows is then not recorded, as it belongs to no
  // compiled graph.
  const bool is_plain = !tensor.impl()->wrapper && tensor.device() == Device::cpu && tensor.data_ptr() != nullptr;
  pullback::detail::Recorder*& recorder = pullback::detail::thread_state.recorder;
  const Scoped unrecorded(recorder, is_plain ? nullptr : recorder);
  if (tensor.is_complex()) return to_nested_list<std::complex<double>>(tensor);
  if (tensor.is_floating_point()) return to_nested_list<double>(tensor);
  if (tensor.dtype() == DType::uint64) return to_nested_list<uint64_t>(tensor);
  return tensor.dtype() == DType::boolean ? to_nested_list<bool>(tensor) : to_nested_list<int64_t>(tensor);
}

}  // namespace

Tensor tensor_from_data(nb::handle data, std::optional<DType> dtype) {
  if (!is_array(data)) return NestedData(data).to_tensor(dtype);
  const Tensor array = copy_of_array(data);
  return pullback::detail::packed_copy(array, dtype.value_or(array.dtype()));
}

void bind_data(nb::module_& module) {
  module.def("_from_buffer", from_buffer);
  module.def("_to_list", to_list);
  module.def(
      "_from_data",
      [](nb::handle data, nb::handle wanted) {
        const std::optional<DType> dtype = as_dtype(wanted);
        check<TypeError>(dtype || wanted.is_none(), "argument 'dtype' must be a dtype that tensors can have, not {}",
                         nb::repr(wanted).c_str());
        // Inside a transform the copy belongs to its level, and so can be written to like any other new tensor.
        const Tensor tensor = tensor_from_data(data, dtype);
        return pullback::detail::thread_state.level != nullptr ? tensor.clone() : tensor;
      },
      nb::arg().none(), nb::arg().none());
}

}  // namespace pullback::python
