// An op's arguments in a form that every layer can inspect.
#pragma once

#include <optional>
#include <string_view>
#include <type_traits>

#include "pullback/core/tensor.h"

namespace pullback {

class Generator;

/// One borrowed argument: two words, trivially copyable. An undefined tensor and an empty optional become `none`.
class Arg {
 public:
  enum class Kind : uint8_t {
    none,
    tensor,
    tensors,
    boolean,
    integer,
    real,
    size,
    sizes,
    text,
    dtype,
    device,
    format,
    large_integer,  ///< An integer that is too large for int64.
    generator,
    complex  ///< Borrows its `Scalar`. Only composites take it, so it is never stored.
  };

  Arg() : pointer_(nullptr) {}
  Arg(const Tensor& value)
      : kind_(value.defined() ? Kind::tensor : Kind::none), count_(value.defined() ? 1 : 0), pointer_(&value) {}
  Arg(const Operand& value) : Arg(*value) {}
  Arg(TensorList values) : Arg(Kind::tensors, values.data(), values.size()) {}
  Arg(bool value) : Arg(Kind::boolean, value ? 1 : 0) {}
  Arg(int value) : Arg(Kind::integer, value) {}
  Arg(int64_t value) : Arg(Kind::integer, value) {}
  Arg(double value) : kind_(Kind::real), real_(value) {}
  Arg(const Scalar& value);
  Arg(SymInt value) : kind_(Kind::size), size_(value) {}
  Arg(ShapeRef values) : Arg(Kind::sizes, values.data(), values.size()) {}
  Arg(const Shape& values) : Arg(ShapeRef(values)) {}
  Arg(IntList values) : Arg(ShapeRef(values)) {}
  Arg(const Ints& values) : Arg(IntList(values)) {}
  Arg(std::string_view value) : Arg(Kind::text, value.data(), value.size()) {}
  Arg(DType value) : Arg(Kind::dtype, static_cast<int64_t>(value)) {}
  Arg(Device value) : Arg(Kind::device, static_cast<int64_t>(value)) {}
  Arg(MemoryFormat value) : Arg(Kind::format, static_cast<int64_t>(value)) {}
  Arg(Generator* value) : Arg(value != nullptr ? Kind::generator : Kind::none, value, 0) {}
  template <class T>
  Arg(const std::optional<T>& value) : Arg(value ? Arg(*value) : Arg()) {}

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::none; }

  /// The tensors in this argument: one, a list, or none at all.
  TensorList tensors() const {
    return kind_ == Kind::tensor || kind_ == Kind::tensors
               ? TensorList(static_cast<const Tensor*>(pointer_), count_)
               : TensorList();
  }

  /// Returns an argument of the same kind that refers to `values`, which must hold as many tensors as `tensors()`.
  Arg with_tensors(const Tensor* values) const { return {kind_, values, count_}; }

  /// The value, which must be of a fitting kind. `none` reads as an undefined tensor, an empty list or optional, or
  /// null.
  template <class T>
  decltype(auto) as() const {
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Operand>) {
      return kind_ == Kind::tensor ? *static_cast<const Tensor*>(pointer_) : undefined_tensor();
    } else if constexpr (std::is_same_v<T, TensorList>) {
      return tensors();
    } else if constexpr (std::is_same_v<T, ShapeRef>) {
      return sizes();
    } else if constexpr (std::is_same_v<T, IntList>) {
      return sizes().numbers();
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      return std::string_view(static_cast<const char*>(pointer_), count_);
    } else if constexpr (std::is_same_v<T, Generator*>) {
      return static_cast<Generator*>(const_cast<void*>(pointer_));
    } else if constexpr (std::is_same_v<T, SymInt>) {
      return kind_ == Kind::size ? SymInt(size_) : SymInt(integer_);
    } else if constexpr (std::is_same_v<T, Scalar>) {
      if (kind_ == Kind::complex) return Scalar(*static_cast<const Scalar*>(pointer_));
      if (kind_ == Kind::large_integer) return Scalar(static_cast<uint64_t>(integer_));
      return kind_ == Kind::real ? Scalar(real_) : kind_ == Kind::boolean ? Scalar(integer() != 0) : Scalar(integer());
    } else if constexpr (std::is_same_v<T, double>) {
      if (kind_ == Kind::complex) return static_cast<const Scalar*>(pointer_)->to<double>();
      if (kind_ == Kind::large_integer) return static_cast<double>(static_cast<uint64_t>(integer_));
      return kind_ == Kind::real ? double{real_} : static_cast<double>(integer());
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      return static_cast<T>(integer());
    } else {
      return is_none() ? T() : T(as<typename T::value_type>());
    }
  }

 private:
  Arg(Kind kind, int64_t value) : kind_(kind), integer_(value) {}
  Arg(Kind kind, const void* data, size_t count) : kind_(kind), count_(static_cast<uint32_t>(count)), pointer_(data) {}
  static const Tensor& undefined_tensor();
  ShapeRef sizes() const { return ListRef(static_cast<const SymInt*>(pointer_), count_); }
  int64_t integer() const { return kind_ == Kind::size ? size_.value() : integer_; }

  Kind kind_ = Kind::none;
  uint32_t count_ = 0;
  union {
    const void* pointer_;
    int64_t integer_;
    double real_;
    SymInt size_;
  };
};

using Args = ListRef<Arg>;

/// Arguments whose tensors have been replaced, and which own the replacements. Anything else stays borrowed.
class MappedArgs {
 public:
  /// Calls `map(argument's position, tensor)` for each tensor in order.
  template <class Map>
  MappedArgs(Args args, const Map& map) : args_(args.begin(), args.end()) {
    size_t count = 0;
    for (const Arg& arg : args) count += arg.tensors().size();
    tensors_.reserve(count);
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].tensors().empty()) continue;
      args_[i] = args[i].with_tensors(tensors_.end());
      for (const Tensor& tensor : args[i].tensors()) tensors_.push_back(map(i, tensor));
    }
  }
  MappedArgs(const MappedArgs&) = delete;
  MappedArgs& operator=(const MappedArgs&) = delete;

  operator Args() const { return args_; }
  Arg& operator[](size_t i) { return args_[i]; }

 private:
  SmallVector<Arg, 8> args_;
  SmallVector<Tensor, 4> tensors_;
};

/// Calls `visit(argument's position, tensor)` for each tensor among the arguments, in order.
template <class Visit>
void for_each_tensor(Args args, const Visit& visit) {
  for (size_t i = 0; i < args.size(); ++i) {
    for (const Tensor& tensor : args[i].tensors()) visit(i, tensor);
  }
}

/// Whether `test(argument's position, tensor)` holds for any tensor among the arguments.
template <class Test>
bool any_tensor(Args args, const Test& test) {
  for (size_t i = 0; i < args.size(); ++i) {
    for (const Tensor& tensor : args[i].tensors()) {
      if (test(i, tensor)) return true;
    }
  }
  return false;
}

}  // namespace pullback
