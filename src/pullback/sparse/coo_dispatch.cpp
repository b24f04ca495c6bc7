// What ops mean for sparse tensors.
#include <mutex>

#include "pullback/autograd/compressed_tensor.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/sparse/coo.h"
#include "pullback/sparse/csr_state.h"
#include "pullback/sparse/rows.h"

namespace pullback::sparse {
namespace {

bool is_sparse(const Tensor& tensor) { return tensor.defined() && tensor.layout() == Layout::sparse_coo; }

/// The state of a sparse tensor. Aliases share it, so an in-place write replaces its entries for all of them.
class Coo final : public autograd::detail::CompressedTensor {
 public:
  explicit Coo(detail::PickedEntries picked) : entries_(std::move(picked.entries)), picks_(std::move(picked.picks)) {}
  std::optional<Tensors> dispatch(const Call& call) override;
  const Tensor& stored_values() const override { return entries_.values; }

  detail::PickedEntries picked() const {
    const std::lock_guard lock(mutex_);
    return {entries_, picks_};
  }

  /// Gathers picked values first. Ops may wait for the interpreter's lock, so they run outside the mutex.
  const Entries& entries() {
    if (const auto [before, picks] = picked(); picks.defined()) {
      const InferenceMode as_before(before.values.is_inference());
      const pullback::detail::TrustedIndices in_range;
      Tensor values = index_select(before.values, 0, picks);
      const std::lock_guard lock(mutex_);
      if (std::exchange(picks_, {}).defined()) entries_.values = std::move(values);
    }
    return entries_;
  }

  void replace(Entries entries) {
    const std::lock_guard lock(mutex_);
    entries_ = std::move(entries);
    picks_ = {};
  }

 private:
  mutable std::mutex mutex_;
  Entries entries_;
  Tensor picks_;
};

Coo& coo_state(const Tensor& tensor) {
  Coo* state = subclass_of<Coo>(tensor);
  check(state != nullptr, "expected a sparse_coo tensor, got a {} one", tensor.layout());
  return *state;
}

Tensor make_sparse(Ref<Coo> state, ShapeRef shape) {
  const Tensor values = state->picked().entries.values;
  return make_subclass_tensor(std::move(state), {shape.copy(), contiguous_strides(shape), 0}, values.dtype(),
                              values.device(), Layout::sparse_coo);
}

Tensors sparse_result(const Call& call, Entries entries, ShapeRef shape) {
  if (!call.in_place) return {detail::from_entries(std::move(entries), shape)};
  entries.values = entries.values.to(call.input(0).dtype());
  coo_state(call.input(0)).replace(std::move(entries));
  return {call.input(0)};
}

/// Runs the op with the values in place of the sparse tensor.
Tensors on_values(const Call& call, const Tensor& sparse, const Entries& stored, const Tensor& picks = {}) {
  const MappedArgs args(
      call.args, [&](size_t, const Tensor& tensor) { return is_sparse(tensor) ? stored.values : tensor; });
  Entries made{stored.indices.clone(), dispatch({call.op, args})[0], stored.coalesced};
  if (picks.defined()) return {detail::from_picked_entries({std::move(made), picks}, sparse.shape())};
  return sparse_result(call, std::move(made), sparse.shape());
}

/// The same for an op that is linear in the values. Picked values stay picked, unless the op writes to them.
Tensors on_picked_values(const Call& call, const Tensor& sparse) {
  if (call.in_place) return on_values(call, sparse, entries(sparse));
  const auto [stored, picks] = detail::picked_entries(sparse);
  return on_values(call, sparse, stored, picks);
}

Tensors add_sparse(const Call& call, Scalar sign) {
  constexpr int64_t kLeastMerged = 1 << 16;
  const Tensor &a = call.input(0), &b = call.input(1);
  check(a.shape() == b.shape(), "{}: sparse operands must have equal sizes, got {} and {}", call.op.public_name(),
        a.shape(), b.shape());
  // The sum of a row's entries is scaled, where the general way scales each.
  if (call.in_place && is_sparse(b) && call.args.size() > 2 && call.input(2).impl()->is_number &&
      detail::can_update_rows(b, a)) {
    detail::update_rows(b, a, call.input(2), {.rule = kernels::RowRule::descent, .rate = -1});
    return {a};
  }
  const Tensor scaled = call.args.size() > 2 ? b * call.input(2) : sign.to<int>() < 0 ? -b : b;
  if (is_sparse(a) && is_sparse(b)) {
    const Entries &first = entries(a), &second = entries(scaled);
    check(first.indices.shape(0) == second.indices.shape(0),
          "add: sparse operands must have equally many sparse dimensions");
    const Entries both{cat({first.indices, second.indices}, 1), cat({first.values, second.values}), false};
    // A running sum, such as a momentum, would otherwise grow for ever.
    const bool is_overgrown = both.values.numel() >= kLeastMerged && both.values.numel() / 2 > a.numel();
    return sparse_result(call, is_overgrown ? detail::coalesced(both, a.shape()) : both, a.shape());
  }
  check(!call.in_place || !is_sparse(a), "add_: a dense tensor cannot be added to a sparse one in place");
  const Tensor& dense = is_sparse(a) ? scaled : a;
  const Tensor sum =
      call.in_place ? dense : to(dense, {promote_types(a.dtype(), b.dtype())}, MemoryFormat::preserve, true);
  return {detail::add_entries_(sum, entries(is_sparse(a) ? a : scaled))};
}

Tensors permuted(const Call& call, const Entries& stored) {
  const auto order = call.args[1].as<IntList>();
  const int64_t sparse_axes = stored.indices.size(0);
  Tensors coordinates;
  std::vector<int64_t> order_of_values{0};
  Shape shape;
  for (const int64_t axis : order) {
    const bool is_sparse_axis = axis < sparse_axes;
    check(is_sparse_axis == (std::ssize(shape) < sparse_axes),
          "permute: a sparse dimension cannot change places with a dense one");
    shape.push_back(call.input(0).shape(axis));
    if (is_sparse_axis) {
      coordinates.push_back(stored.indices[axis]);
    } else {
      order_of_values.push_back(axis - sparse_axes + 1);
    }
  }
  const bool stays_sorted = stored.coalesced && std::is_sorted(order.begin(), order.begin() + sparse_axes);
  return sparse_result(call, {stack(coordinates), stored.values.permute(order_of_values), stays_sorted}, shape);
}

Entries no_entries(const Entries& stored, DType dtype) {
  return {stored.indices.narrow(1, 0, 0), stored.values.narrow(0, 0, 0).to(dtype), true};
}

std::optional<Tensors> Coo::dispatch(const Call& call) {
  const std::string_view op = call.op.public_name();
  const Tensor& first = call.input(0);
  const auto is_any_of = [&](ListRef<std::string_view> names) { return names.contains(op); };
  const auto is_zero = [](std::optional<Scalar> number) { return number && !number->to<bool>(); };

  // A CSR matrix beside this tensor converts itself, and calls the op again.
  if (is_any_of({"add", "sub", "mul", "div", "copy"}) && detail::is_csr(call.input(1))) return {};
  if (call.in_place && call.op.is_pointwise) {
    const DType result = call.op.shape_rule(call)[0].dtype;
    check(can_cast(result, first.dtype()), "{}_: result type {} can't be cast to the desired output type {}", op,
          result, first.dtype());
  }
  if (is_any_of({"detach", "alias"})) return Tensors{make_sparse(Ref(this), first.shape())};
  if (is_any_of({"add", "sub"})) return add_sparse(call, op == "add" ? 1 : -1);
  if (op == "permute") return permuted(call, entries());
  if (auto product = detail::dispatch_product(call)) return product;
  if (op == "mul" && first.dim() == 0 && !call.in_place) return on_picked_values(call, call.input(1));
  if (is_any_of({"to_copy", "neg", "conj"}) || (is_any_of({"mul", "div"}) && call.input(1).dim() == 0))
    return on_picked_values(call, first);
  if (op == "mul" && first.shape() == call.input(1).shape() && (is_sparse(first) || !call.in_place)) {
    const Entries& own = entries();
    const Tensor factors = index(to_dense(call.input(is_sparse(first) ? 1 : 0)), unbind(own.indices));
    return sparse_result(call, {own.indices.clone(), own.values * factors, own.coalesced}, first.shape());
  }
  if (is_any_of({"abs", "modulus", "sqrt", "square"}))
    return on_values(call, first, detail::coalesced(picked(), first.shape()));
  if (op == "copy" && is_sparse(first) && is_zero(pullback::detail::number_in(call.input(1)))) {
    return sparse_result(call, no_entries(picked().entries, first.dtype()), first.shape());
  }
  if (op == "copy" && is_sparse(first) && is_sparse(call.input(1)) && first.shape() == call.input(1).shape()) {
    return sparse_result(call, sparse::entries(call.input(1).clone()), first.shape());
  }
  if (op == "full" && first.shape() == call.args[1].as<ShapeRef>() &&
      is_zero(call.args[2].as<std::optional<Scalar>>())) {
    return sparse_result(call, no_entries(picked().entries, call.args[3].as<DType>()), first.shape());
  }
  if (is_any_of({"sum", "sum_of_squares"}) && std::ssize(call.args[1].as<IntList>()) == first.dim() &&
      !call.args[2].as<bool>()) {
    return call.op.results(
        detail::coalesced(picked(), first.shape()).values.flatten(), IntList(0), false, call.args[3].as<DType>());
  }
  fail<NotImplementedError>("{} is not supported for these sparse operands; call to_dense() first", op);
}

}  // namespace

Tensor detail::from_picked_entries(PickedEntries picked, ShapeRef shape) {
  return make_sparse(make_ref<Coo>(std::move(picked)), shape);
}

Tensor detail::from_entries(Entries entries, ShapeRef shape) {
  return from_picked_entries({std::move(entries), {}}, shape);
}

detail::PickedEntries detail::picked_entries(const Tensor& tensor) { return coo_state(tensor).picked(); }

const Entries& entries(const Tensor& tensor) { return coo_state(tensor).entries(); }

}  // namespace pullback::sparse
