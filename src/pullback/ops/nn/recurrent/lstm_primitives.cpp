#include "pullback/ops/nn/recurrent/lstm_primitives.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/lstm.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/recurrent/recurrent.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"

namespace pullback::detail {
namespace {

/// The input, forget, cell and output gates after their activations.
Tensors lstm_gates(const Tensor& sums) {
  const Tensors parts = chunk(sums, 4, 1);
  return {sigmoid(parts[0]), sigmoid(parts[1]), tanh(parts[2]), sigmoid(parts[3])};
}

RecurrentState lstm_state_from(TensorList gates, const Tensor& cell) {
  const Tensor next = gates[1] * cell + gates[0] * gates[2];
  return {gates[3] * tanh(next), next};
}

/// The gates and states that the kernel stores for backward, computed here from ops. The states begin with the initial
/// ones.
struct LstmRecord {
  LstmRecord(const Tensor& from_input, const Tensor& hidden, const Tensor& cell, const Tensor& weight)
      : hiddens{hidden}, cells{cell} {
    for (const Tensor& step : unbind(from_input)) {
      gates.push_back(lstm_gates(step + linear(hiddens.back(), weight)));
      const RecurrentState next = lstm_state_from(gates.back(), cells.back());
      hiddens.push_back(next.hidden);
      cells.push_back(next.cell);
    }
  }

  std::vector<Tensors> gates;
  Tensors hiddens, cells;
};

// The decomposition runs the sequence again, so that the stored gates and states are differentiated too.
const Op lstm_sweep_backward_op =
    primitive("_lstm_sweep_backward",
              "Tensor sums, Tensor hidden, Tensor cell, Tensor weight, Tensor grad, Tensor grad_cell, Tensor gates, "
              "Tensor hiddens, Tensor cells")
        .shape([](const Tensor& sums, const Tensor& hidden, const Tensor& cell, const Tensor& weight) {
          TensorMetas metas;
          for (const Tensor* each : {&sums, &hidden, &cell, &weight})
            metas.push_back({each->shape().copy(), each->dtype()});
          return metas;
        })
        .kernel(
            [](TensorList out, const Tensor&, const Tensor&, const Tensor&, const Tensor& weight, const Tensor& grad,
               const Tensor& grad_cell, const Tensor& gates, const Tensor& hiddens, const Tensor& cells) {
              copy_elements(out[2], grad_cell);
              visit_float_or_double(grad.dtype(), [&]<class T>(T) {
                kernels::lstm_backward<T>(
                    {grad.size(0), grad.size(1), grad.size(2), packed(weight).data<T>(), packed(gates).data<T>(),
                     packed(hiddens).data<T>(), packed(cells).data<T>()},
                    packed(grad).data<T>(), {out[0].data<T>(), out[1].data<T>(), out[2].data<T>(), out[3].data<T>()});
              });
            })
        .decomposition([](const Tensor& sums, const Tensor& hidden, const Tensor& cell, const Tensor& weight,
                          const Tensor& grad, const Tensor& grad_cell) {
          const LstmRecord record(sums, hidden, cell, weight);
          Tensors for_sums(record.gates.size());
          Tensor h = zeros_like(hidden), c = grad_cell;
          for (int64_t t = sums.size(0) - 1; t >= 0; --t) {
            const Tensor &write = record.gates[t][0], &keep = record.gates[t][1], &fresh = record.gates[t][2],
                         &show = record.gates[t][3];
            const Tensor squashed = tanh(record.cells[t + 1]);
            h = h + grad[t];
            c = c + h * show * (1 - square(squashed));
            for_sums[t] = cat({c * fresh * write * (1 - write), c * record.cells[t] * keep * (1 - keep),
                               c * write * (1 - square(fresh)), h * squashed * show * (1 - show)},
                              1);
            h = mm(for_sums[t], weight);
            c = c * keep;
          }
          return Tensors{
              stack(for_sums), h, c, mm(cat(for_sums).t(), cat(TensorList(record.hiddens).first(for_sums.size())))};
        });

}  // namespace

RecurrentState lstm_state_after(const Tensor& sums, const Tensor& cell) {
  return lstm_state_from(lstm_gates(sums), cell);
}

const Op lstm_sweep_op =
    primitive("_lstm_sweep", "Tensor sums, Tensor hidden, Tensor cell, Tensor weight")
        .shape([](const Tensor& sums, const Tensor& hidden) {
          const DType dtype = sums.dtype();
          const TensorMeta states{{sums.shape(0) + 1, hidden.shape(0), hidden.shape(1)}, dtype};
          return TensorMetas{
              {{sums.shape(0), hidden.shape(0), hidden.shape(1)}, dtype},
              {hidden.shape().copy(), dtype},
              {sums.shape().copy(), dtype},
              states,
              states};
        })
        .kernel([](TensorList out, const Tensor& sums, const Tensor& hidden, const Tensor& cell, const Tensor& weight) {
          copy_elements(out[2], sums);
          visit_float_or_double(sums.dtype(), [&]<class T>(T) {
            T *const hiddens = out[3].data<T>(), *const cells = out[4].data<T>();
            const int64_t plane = hidden.numel();
            std::copy_n(packed(hidden).data<T>(), plane, hiddens);
            std::copy_n(packed(cell).data<T>(), plane, cells);
            kernels::lstm<T>({sums.size(0), hidden.size(0), hidden.size(1), packed(weight).data<T>(), out[2].data<T>(),
                              hiddens, cells});
            std::copy_n(hiddens + plane, out[0].numel(), out[0].data<T>());
            std::copy_n(cells + out[0].numel(), plane, out[1].data<T>());
          });
        })
        .decomposition([](const Tensor& sums, const Tensor& hidden, const Tensor& cell, const Tensor& weight) {
          const LstmRecord record(sums, hidden, cell, weight);
          Tensors gates;
          for (const Tensors& step : record.gates) gates.push_back(cat(step, 1));
          return Tensors{stack(TensorList(record.hiddens).from(1)), record.cells.back(), stack(gates).detach(),
                         stack(record.hiddens).detach(), stack(record.cells).detach()};
        })
        .differentiable_results(2)
        .joint_pullback({0, 1, 2, 3}, reads(0, 1, 2, 3, result(2), result(3), result(4)), [](const Derivation& c) {
          const auto incoming = [&](size_t i, const Tensor& prototype) {
            return c.grads()[i].defined() ? c.grads()[i] : zeros_like(prototype);
          };
          return lstm_sweep_backward_op.results(
              c.input(0), c.input(1), c.input(2), c.input(3),
              incoming(0, c.result(3).narrow(0, 1, c.input(0).shape(0))), incoming(1, c.input(2)), c.result(2),
              c.result(3), c.result(4));
        });

}  // namespace pullback::detail
