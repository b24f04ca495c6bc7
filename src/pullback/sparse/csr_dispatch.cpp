// What ops mean for CSR matrices. Those that keep the pattern run on the values, and the others go through COO.
#include "pullback/ops/index/index.h"
#include "pullback/sparse/coo.h"
#include "pullback/sparse/csr.h"
#include "pullback/sparse/csr_state.h"

namespace pullback::sparse::detail {
namespace {

Tensor new_csr(const CsrIndices& indices, const Tensor& values) { return make_csr(make_ref<Csr>(indices, values)); }

/// Whether the result has the entries of the first argument, each computed from the same entry of the operands.
bool keeps_pattern(const Call& call) {
  const std::string_view op = call.op.public_name();
  if (!is_csr(call.input(0))) return false;
  if (op == "to_copy") return call.args[2].as<Device>() == Device::cpu;
  if (ListRef<std::string_view>{"neg", "conj", "abs", "modulus", "sqrt", "square"}.contains(op)) return true;
  if ((op == "mul" || op == "div") && call.input(1).dim() == 0) return true;
  return ListRef<std::string_view>{"add", "sub", "mul", "copy"}.contains(op) && is_csr(call.input(1)) &&
         csr_state(call.input(0)).indices.pattern == csr_state(call.input(1)).indices.pattern;
}

/// Runs the op with `replace(matrix)` in place of each CSR matrix.
Tensor run_with(const Call& call, bool in_place, FunctionRef<Tensor(const Tensor&)> replace) {
  const MappedArgs args(
      call.args, [&](size_t, const Tensor& tensor) { return is_csr(tensor) ? replace(tensor) : tensor; });
  return pullback::dispatch({.op = call.op, .args = args, .in_place = in_place})[0];
}

}  // namespace

std::optional<Tensors> Csr::dispatch(const Call& call) {
  const std::string_view op = call.op.public_name();
  const Tensor& first = call.input(0);
  if (op == "detach" || op == "alias") return Tensors{make_csr(Ref(this))};
  if (op == "permute") {
    if (call.args[1].as<IntList>()[0] == 0) return Tensors{make_csr(Ref(this))};
    const auto [pattern, order] = indices.pattern->transposed();
    return Tensors{new_csr({pattern, indices.dtype}, index_select(values, 0, order))};
  }
  if (auto product = dispatch_product(call)) return product;
  check<NotImplementedError>(
      !call.op.is_view(), "{} is not supported for these sparse operands; call to_dense() first", op);

  if (keeps_pattern(call)) {
    const Tensor result = run_with(call, call.in_place, [](const Tensor& matrix) { return csr_state(matrix).values; });
    return Tensors{call.in_place ? first : new_csr(indices, result)};
  }
  const Tensor result = run_with(call, call.in_place, &csr_to_coo);
  if (call.in_place && !is_csr(first)) return Tensors{first};
  if (result.layout() == Layout::strided) return Tensors{result};
  const Tensor compressed = to_csr(result);
  const Csr& made = csr_state(compressed);
  const CsrIndices new_indices{made.indices.pattern, indices.dtype};
  if (!call.in_place) return Tensors{new_csr(new_indices, made.values)};
  Csr& target = *subclass_of<Csr>(first);
  target.indices = new_indices;
  target.values = made.values;
  return Tensors{first};
}

const Csr& csr_state(const Tensor& matrix) {
  const Csr* state = subclass_of<Csr>(matrix);
  check(state != nullptr, "expected a sparse_csr tensor, got a {} one", matrix.layout());
  return *state;
}

Tensor make_csr(Ref<Csr> state) {
  const Shape shape{state->indices.pattern->row_count(), state->indices.pattern->column_count};
  const DType dtype = state->values.dtype();
  return make_subclass_tensor(
      std::move(state), {shape, contiguous_strides(shape), 0}, dtype, Device::cpu, Layout::sparse_csr);
}

}  // namespace pullback::sparse::detail
