#include "pullback/ops/nn/recurrent/sweeps.h"

#include <numeric>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/recurrent/sweep.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/shape/flip.h"

namespace pullback::detail {
namespace {

Recurrence recurrence_of(
    const Tensor& sums, const Tensor& hidden, const Tensor& cell, const Tensor& weight, const Tensor& bias = {},
    const Tensor& projection = {}, int64_t kind = static_cast<int64_t>(Cell::lstm), bool backwards = false,
    IntList batch_sizes = {}) {
  return {sums, hidden, cell, weight, bias, projection, static_cast<Cell>(kind), backwards, batch_sizes};
}

void check_fit(const Recurrence& r) {
  const IntList sizes = r.batch_sizes;
  check(r.kind <= Cell::gru && r.sums.dim() == (sizes.empty() ? 3 : 2) && r.hidden.dim() == 2 && r.weight.dim() == 2,
        "recurrent: sums {}, a state {} and a weight {} do not fit together", r.sums.shape(), r.hidden.shape(),
        r.weight.shape());
  const SymInt batch = r.hidden.shape(0), outputs = r.hidden.shape(1), wide = r.sums.shape(-1);
  const SymInt width = r.projection.defined() ? r.projection.shape(-1) : outputs;
  const auto has = [&](const Tensor& each, ShapeRef shape) {
    return each.defined() && each.shape() == shape && each.dtype() == r.sums.dtype();
  };
  const bool is_lstm = r.kind == Cell::lstm;
  check(wide == gate_count(r.kind) * width && has(r.hidden, {batch, outputs}) && has(r.weight, {wide, outputs}) &&
            (is_lstm ? has(r.cell, {batch, width}) : !r.cell.defined()) &&
            (!r.bias.defined() || (r.kind == Cell::gru && has(r.bias, {wide}))) &&
            (!r.projection.defined() || (is_lstm && has(r.projection, {outputs, width}))),
        "recurrent: the states, weights or biases do not fit {} gate(s) of width {}", gate_count(r.kind), width);
  check(sizes.empty() ? r.sums.shape(0) > 0 && r.sums.shape(1) == batch
                      : batch == sizes[0] && std::ranges::is_sorted(sizes, std::greater{}) && sizes.back() >= 0 &&
                            r.sums.shape(0) == std::reduce(sizes.begin(), sizes.end()),
        "recurrent: the batch sizes {} do not fit {} rows and a state of shape {}", ShapeRef(sizes), r.sums.shape(0),
        r.hidden.shape());
}

/// The results of `sweep_by_formula`.
TensorMetas sweep_metas(const Recurrence& r) {
  check_fit(r);
  const DType dtype = r.sums.dtype();
  const SymInt batch = r.hidden.shape(0), outputs = r.hidden.shape(1);
  const SymInt width = r.cell.defined() ? r.cell.shape(1) : outputs;
  const auto rows = [&](SymInt columns, bool with_last = false) {
    Shape shape = r.sums.shape().copy();
    if (with_last) shape[0] = shape[0] + (r.batch_sizes.empty() ? SymInt(1) : batch);
    shape.back() = columns;
    return TensorMeta{std::move(shape), dtype};
  };
  const bool is_lstm = r.kind == Cell::lstm;
  return {rows(outputs),
          {{batch, is_lstm ? width : 0}, dtype},
          rows(r.sums.shape(-1)),
          rows(outputs, true),
          rows(is_lstm || r.kind == Cell::gru ? width : 0, is_lstm)};
}

/// The gradients of as many of the six tensors as `wanted` has elements. Those of the sums and the cell cost nothing.
TensorMetas gradient_metas(const Recurrence& r, IntList wanted) {
  const Tensor* const tensors[] = {&r.sums, &r.hidden, &r.cell, &r.weight, &r.bias, &r.projection};
  TensorMetas metas;
  for (size_t i = 0; i < std::min(wanted.size(), std::size(tensors)); ++i) {
    const bool is_given = tensors[i]->defined() && (wanted[i] != 0 || i == 0 || i == 2);
    metas.push_back(
        {.shape = is_given ? tensors[i]->shape().copy() : Shape(), .dtype = r.sums.dtype(), .omitted = !is_given});
  }
  return metas;
}

/// Hands tensors to the kernels, keeping copies of those that are not contiguous.
template <class T>
class SweepOperands {
 public:
  T* operator()(const Tensor& tensor) { return data_or_null<T>(copies_.emplace_back(packed(tensor))); }

  template <class Record>
  kernels::Sweep<T, Record> problem(const Recurrence& r, const Tensor& gates, const Tensor& hiddens,
                                    const Tensor& cells) {
    using enum kernels::RecurrentCell;
    return {
        .cell = r.kind == Cell::lstm   ? lstm
                : r.kind == Cell::gru  ? gru
                : r.kind == Cell::tanh ? tanh
                                       : relu,
        .steps = r.batch_sizes.empty() ? r.sums.size(0) : std::ssize(r.batch_sizes),
        .batch = r.hidden.size(0),
        .width = r.sums.size(-1) / gate_count(r.kind),
        .outputs = r.hidden.size(1),
        .batch_sizes = {r.batch_sizes.begin(), r.batch_sizes.end()},
        .backwards = r.backwards,
        .weight = (*this)(r.weight),
        .bias = (*this)(r.bias),
        .projection = (*this)(r.projection),
        .gates = (*this)(gates),
        .hiddens = (*this)(hiddens),
        .cells = (*this)(cells)};
  }

 private:
  Tensors copies_;
};

void run_forward_sweep(TensorList out, const Recurrence& r) {
  visit_float_or_double(r.sums.dtype(), [&]<class T>(T) {
    SweepOperands<T> data;
    const auto problem = data.template problem<T>(r, out[2], out[3], out[4]);
    kernels::sweep<T>(problem, data(r.sums), data(r.hidden), data(r.cell), data(out[0]));
    if (r.cell.defined()) std::copy_n(problem.cells + out[4].numel() - out[1].numel(), out[1].numel(), data(out[1]));
  });
}

/// `given` are the gradients of the two results, and then the three records.
void run_backward_sweep(TensorList out, const Recurrence& r, TensorList given) {
  if (r.cell.defined()) copy_elements(out[2], given[1]);
  visit_float_or_double(r.sums.dtype(), [&]<class T>(T) {
    SweepOperands<T> data;
    const auto written = [&](size_t i) { return i < out.size() ? data(out[i]) : nullptr; };
    kernels::sweep_backward<T>(data.template problem<const T>(r, given[2], given[3], given[4]), data(given[0]),
                               {written(0), written(1), written(2), written(3), written(4), written(5)});
  });
}

/// Defines a forward and a backward op whose first parameters are the first fields of `Recurrence`.
template <class... Fields>
struct SweepOps {
  /// After the gradients and the records, the op may have a list that says which gradients are wanted.
  template <class... Wanted>
  static OpBuilder backward(std::string_view name, std::string_view signature) {
    using In = const Tensor&;
    return primitive(name, signature)
        .shape([](const Fields&... fields, In, In, In, In, In, Wanted... wanted) {
          if constexpr (sizeof...(Wanted) > 0) {
            return gradient_metas(recurrence_of(fields...), wanted...);
          } else {
            return gradient_metas(recurrence_of(fields...), Ints(sizeof...(Fields), 1));
          }
        })
        .kernel([](TensorList out, const Fields&... fields, In grad, In grad_cell, In gates, In hiddens, In cells) {
          run_backward_sweep(out, recurrence_of(fields...), {grad, grad_cell, gates, hiddens, cells});
        })
        .template decomposition<backward_by_formula>();
  }

  static OpBuilder forward(std::string_view name, std::string_view signature) {
    return primitive(name, signature)
        .shape([](const Fields&... fields) { return sweep_metas(recurrence_of(fields...)); })
        .kernel([](TensorList out, const Fields&... fields) { run_forward_sweep(out, recurrence_of(fields...)); })
        .template decomposition<forward_by_formula>()
        .differentiable_results(2);
  }

  static Tensors forward_by_formula(const Fields&... fields) { return sweep_by_formula(recurrence_of(fields...)); }

  static Tensors backward_by_formula(const Fields&... fields, const Tensor& grad, const Tensor& grad_cell) {
    Tensors grads = sweep_backward_by_formula(recurrence_of(fields...), grad, grad_cell);
    grads.resize(std::min(grads.size(), sizeof...(Fields)));
    return grads;
  }
};

using GeneralSweep = SweepOps<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, int64_t, bool, IntList>;
using PlainLstmSweep = SweepOps<Tensor, Tensor, Tensor, Tensor>;

#define PULLBACK_SWEEP                                                                                    \
  "Tensor sums, Tensor hidden, Tensor? cell, Tensor weight, Tensor? bias, Tensor? projection, int kind, " \
  "bool backwards, int[] batch_sizes"
#define PULLBACK_LSTM_SWEEP "Tensor sums, Tensor hidden, Tensor cell, Tensor weight"

const Op sweep_backward_op = GeneralSweep::backward<IntList>(
    "_recurrent_sweep_backward",
    PULLBACK_SWEEP ", Tensor grad, Tensor? grad_cell, Tensor gates, Tensor hiddens, Tensor cells, int[] wanted");

const Op lstm_sweep_backward_op = PlainLstmSweep::backward<>(
    "_lstm_sweep_backward",
    PULLBACK_LSTM_SWEEP ", Tensor grad, Tensor grad_cell, Tensor gates, Tensor hiddens, Tensor cells");

/// The gradients of the hidden states and of the last cell state, with zeros for one that is missing.
std::pair<Tensor, Tensor> incoming_grads(const Derivation& c) {
  const Tensor hiddens = c.grad().defined() ? c.grad() : zeros_like(c.result(3).narrow(0, 0, c.input(0).shape(0)));
  if (!c.input(2).defined()) return {hiddens, Tensor()};
  return {hiddens, c.grads()[1].defined() ? c.grads()[1] : zeros_like(c.input(2))};
}

const Op sweep_op =
    GeneralSweep::forward("_recurrent_sweep", PULLBACK_SWEEP)
        .joint_pullback(
            {0, 1, 2, 3, 4, 5}, reads(0, 1, 2, 3, 4, 5, result(2), result(3), result(4)), [](const Derivation& c) {
              const auto [grad, grad_cell] = incoming_grads(c);
              return sweep_backward_op.results(
                  c.input(0), c.input(1), c.input(2), c.input(3), c.input(4), c.input(5), c.arg<int64_t>(6),
                  c.arg<bool>(7), c.arg<IntList>(8), grad, grad_cell, c.result(2), c.result(3), c.result(4),
                  Ints{c.wants(0), c.wants(1), c.wants(2), c.wants(3), c.wants(4), c.wants(5)});
            });

// The LSTM without options has an op of its own, which ONNX has too.
const Op lstm_sweep_op =
    PlainLstmSweep::forward("_lstm_sweep", PULLBACK_LSTM_SWEEP)
        .joint_pullback({0, 1, 2, 3}, reads(0, 1, 2, 3, result(2), result(3), result(4)), [](const Derivation& c) {
          const auto [grad, grad_cell] = incoming_grads(c);
          if (c.wants(1) && c.wants(3)) {
            return lstm_sweep_backward_op.results(
                c.input(0), c.input(1), c.input(2), c.input(3), grad, grad_cell, c.result(2), c.result(3), c.result(4));
          }
          Tensors grads = sweep_backward_op.results(
              c.input(0), c.input(1), c.input(2), c.input(3), Tensor(), Tensor(), static_cast<int64_t>(Cell::lstm),
              false, IntList(), grad, grad_cell, c.result(2), c.result(3), c.result(4),
              Ints{c.wants(0), c.wants(1), c.wants(2), c.wants(3), 0, 0});
          grads.resize(4);
          return grads;
        });

/// The hidden state of each sequence after the last step that it takes.
Tensor last_hidden(const Recurrence& r, const Tensor& outputs) {
  const IntList sizes = r.batch_sizes;
  if (sizes.empty()) return outputs[r.backwards ? 0 : -1];
  if (r.backwards) return outputs.narrow(0, 0, sizes[0]);
  std::vector<int64_t> rows(sizes[0]);
  int64_t first = 0;
  for (const int64_t size : sizes) {
    std::iota(rows.begin(), rows.begin() + size, first);
    first += size;
  }
  return outputs.index_select(0, tensor(rows).to(outputs.device()));
}

}  // namespace

RecurrentResult fused_sweep(const Recurrence& r) {
  if (r.kind == Cell::lstm && r.batch_sizes.empty() && !r.projection.defined()) {
    const Tensors results = lstm_sweep_op.results(r.backwards ? flip(r.sums, 0) : r.sums, r.hidden, r.cell, r.weight);
    return {r.backwards ? flip(results[0], 0) : results[0], {results[0][-1], results[1]}};
  }
  const Tensors results = sweep_op.results(
      r.sums, r.hidden, r.cell, r.weight, r.bias, r.projection, static_cast<int64_t>(r.kind), r.backwards,
      r.batch_sizes);
  return {results[0], {last_hidden(r, results[0]), r.cell.defined() ? results[1] : Tensor()}};
}

}  // namespace pullback::detail
