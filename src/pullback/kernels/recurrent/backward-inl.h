// The backward pass of a sweep.
#if defined(PULLBACK_KERNELS_RECURRENT_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_RECURRENT_BACKWARD_INL_H_
#undef PULLBACK_KERNELS_RECURRENT_BACKWARD_INL_H_
#else
#define PULLBACK_KERNELS_RECURRENT_BACKWARD_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/recurrent/product-inl.h"
#include "pullback/kernels/simd/sigmoids-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Passes the gradient of the state from each step to the one before. The gradients of the weights wait until all steps
/// are done, and are then one product each.
template <class T>
class BackwardSweep {
 public:
  BackwardSweep(const Sweep<T, const T>& p, const T* grad, const SweepGradients<T>& out, int64_t threads)
      : p_(p),
        steps_(p),
        wide_(gates_of(p.cell) * p.width),
        grad_(grad),
        out_(out),
        recurrence_({p.weight, p.outputs, 1}, wide_, 1, p.outputs, p.steps, threads),
        projection_({p.projection, p.width, 1}, p.outputs, 1, p.width, p.steps, threads),
        carried_(p.batch * p.outputs),
        gru_grads_(p.cell == RecurrentCell::gru ? steps_.rows() * wide_ : 0),
        product_grads_(p.cell == RecurrentCell::gru ? gru_grads_.data() : out.sums),
        projected_grads_(p.projection != nullptr ? steps_.rows() * p.outputs : 0),
        unprojected_(p.projection != nullptr ? steps_.rows() * p.width : 0) {}

  void run(Sequences sequences) const {
    const int64_t outputs = p_.outputs;
    std::fill_n(carried_.data() + sequences.begin * outputs, sequences.count() * outputs, T{0});
    for (int64_t i = steps_.count() - 1; i >= 0; --i) {
      const SweepStep step = steps_[i];
      const Sequences active = sequences.below(step.size), ending = active.from(steps_[i + 1].size);
      parallel_for(ending.count(), grain_for(4 * wide_), [&](int64_t begin, int64_t end) {
        for (int64_t s = ending.begin + begin; s < ending.begin + end; ++s) receive(i, s, 0, outputs);
      });
      if (p_.projection != nullptr) {
        projection_.run(i, &projected_grads_[step.first_row * outputs], active, [&](const StepBlock<T>& block) {
          for (int64_t s = block.sequences.begin; s < block.sequences.end; ++s)
            pull_back_lstm(i, s, block.first_unit, block.units, block.row(s));
        });
      }
      const int64_t earlier = steps_[i - 1].size;
      recurrence_.run(
          i, product_grads_ + step.first_row * wide_, out_.hidden != nullptr ? active : active.below(earlier),
          [&](const StepBlock<T>& block) { pass_back(i, block); });
    }
  }

  void sum_weight_grads() const {
    const int64_t rows = steps_.rows();
    const auto sum_outer_products = [=](const T* left, int64_t m, Matrix<const T> right, int64_t n, T* out) {
      if (out != nullptr)
        gemm<T>({.m = m, .n = n, .k = rows, .a = {left, 1, m}, .b = right, .out = out, .out_row_stride = n});
    };
    sum_outer_products(product_grads_, wide_, {p_.hiddens, p_.outputs, 1}, p_.outputs, out_.weight);
    sum_outer_products(
        projected_grads_.data(), p_.outputs, {unprojected_.data(), p_.width, 1}, p_.width, out_.projection);
    if (out_.bias == nullptr) return;
    const Scratch<T> ones(rows);
    std::fill_n(ones.data(), rows, T{1});
    sum_outer_products(ones.data(), 1, {product_grads_, wide_, 1}, wide_, out_.bias);
  }

 private:
  /// Takes what step `i` passes back through the weight to the step before it, or else to the initial state.
  void pass_back(int64_t i, const StepBlock<T>& block) const {
    for (int64_t s = block.sequences.begin; s < block.sequences.end; ++s) {
      const int64_t offset = s * p_.outputs + block.first_unit;
      const bool is_initial = s >= steps_[i - 1].size;
      const T *const carried = &carried_[offset], *const passed = block.row(s);
      T* const sum = is_initial ? out_.hidden + offset : &carried_[offset];
      simd::for_each<T>(
          block.units, [=](auto at) HWY_ATTR { at.store(hn::Add(at.load(carried), at.load(passed)), sum); });
      if (is_initial) continue;
      const int64_t row = steps_[i - 1].first_row + s, unit = block.first_unit;
      block.prefetch(grad_ + row * p_.outputs + unit);
      if (p_.projection == nullptr) {
        for (const T* rows : std::initializer_list<const T*>{p_.gates, out_.sums})
          block.prefetch(rows + row * wide_ + unit, gates_of(p_.cell), p_.width);
      }
      receive(i - 1, s, unit, block.units);
    }
  }

  /// Pulls back some units of the state after step `i`, once all that later steps pass to them is in `carried_`.
  void receive(int64_t i, int64_t sequence, int64_t unit, int64_t units) const {
    const int64_t row = steps_[i].first_row + sequence;
    T* const carried = &carried_[sequence * p_.outputs + unit];
    T* const whole = p_.projection != nullptr ? &projected_grads_[row * p_.outputs + unit] : carried;
    const T* const grad = grad_ + row * p_.outputs + unit;
    simd::for_each<T>(units, [=](auto at) HWY_ATTR { at.store(hn::Add(at.load(carried), at.load(grad)), whole); });
    if (p_.cell == RecurrentCell::gru) return pull_back_gru(row, unit, units, carried);
    if (p_.cell != RecurrentCell::lstm) {
      pull_back_activation(row, unit, units, whole);
    } else if (p_.projection == nullptr) {
      pull_back_lstm(i, sequence, unit, units, whole);
    }
    simd::for_each<T>(units, [=](auto at) HWY_ATTR { at.store(simd::broadcast(T{0}), carried); });
  }

  using V = simd::Vector<T>;

  static HWY_INLINE V through_sigmoid(V grad, V result) {
    return hn::Mul(hn::Mul(grad, hn::Sub(simd::broadcast(T{1}), result)), result);
  }

  static HWY_INLINE V through_tanh(V grad, V result) {
    return hn::Mul(grad, hn::NegMulAdd(result, result, simd::broadcast(T{1})));
  }

  void pull_back_activation(int64_t row, int64_t unit, int64_t units, const T* hidden_grad) const {
    const T* const results = p_.gates + row * wide_ + unit;
    T* const sums = out_.sums + row * wide_ + unit;
    const bool is_tanh = p_.cell == RecurrentCell::tanh;
    simd::for_each<T>(units, [=](auto at) HWY_ATTR {
      const V grad = at.load(hidden_grad), result = at.load(results);
      at.store(
          is_tanh ? through_tanh(grad, result) : hn::IfThenZeroElse(hn::Le(result, simd::broadcast(T{0})), grad), sums);
    });
  }

  void pull_back_lstm(int64_t i, int64_t sequence, int64_t unit, int64_t units, const T* hidden_grad) const {
    const int64_t width = p_.width, row = steps_[i].first_row + sequence;
    const T* const gates = p_.gates + row * wide_ + unit;
    const T* const before = p_.cells + row * width + unit;
    const T* const after = p_.cells + steps_.row_after(i, sequence) * width + unit;
    T* const sums = out_.sums + row * wide_ + unit;
    T* const cell_grad = out_.cell + sequence * width + unit;
    T* const unprojected = p_.projection != nullptr ? &unprojected_[row * width + unit] : nullptr;
    simd::for_each<T>(units, [=](auto at) HWY_ATTR {
      const V write = at.load(gates), keep = at.load(gates + width), fresh = at.load(gates + 2 * width),
              show = at.load(gates + 3 * width);
      const V squashed = math::tanh(at.load(after)), hidden = at.load(hidden_grad);
      const V cell = hn::Add(at.load(cell_grad), through_tanh(hn::Mul(hidden, show), squashed));
      at.store(through_sigmoid(hn::Mul(cell, fresh), write), sums);
      at.store(through_sigmoid(hn::Mul(cell, at.load(before)), keep), sums + width);
      at.store(through_tanh(hn::Mul(cell, write), fresh), sums + 2 * width);
      at.store(through_sigmoid(hn::Mul(hidden, squashed), show), sums + 3 * width);
      at.store(hn::Mul(cell, keep), cell_grad);
      if (unprojected != nullptr) at.store(hn::Mul(show, squashed), unprojected);
    });
  }

  /// Leaves in `hidden_grad` what reaches the earlier state directly.
  void pull_back_gru(int64_t row, int64_t unit, int64_t units, T* hidden_grad) const {
    const int64_t width = p_.width;
    const T* const gates = p_.gates + row * wide_ + unit;
    const T* const before = p_.hiddens + row * width + unit;
    const T* const shares = p_.cells + row * width + unit;
    T* const sums = out_.sums + row * wide_ + unit;
    T* const products = product_grads_ + row * wide_ + unit;
    simd::for_each<T>(units, [=](auto at) HWY_ATTR {
      const V reset = at.load(gates), keep = at.load(gates + width), fresh = at.load(gates + 2 * width);
      const V hidden = at.load(hidden_grad), kept = hn::Mul(hidden, keep);
      const V for_fresh = through_tanh(hn::Sub(hidden, kept), fresh);
      const V for_reset = through_sigmoid(hn::Mul(for_fresh, at.load(shares)), reset);
      const V for_keep = through_sigmoid(hn::Mul(hidden, hn::Sub(at.load(before), fresh)), keep);
      for (T* const each : {sums, products}) {
        at.store(for_reset, each);
        at.store(for_keep, each + width);
      }
      at.store(for_fresh, sums + 2 * width);
      at.store(hn::Mul(for_fresh, reset), products + 2 * width);
      at.store(kept, hidden_grad);
    });
  }

  const Sweep<T, const T>& p_;
  SweepSteps steps_;
  int64_t wide_;
  const T* grad_;
  SweepGradients<T> out_;
  StepProduct<T> recurrence_;
  StepProduct<T> projection_;
  Scratch<T> carried_;  ///< [batch, outputs]: what later steps have passed to the hidden state so far.
  Scratch<T> gru_grads_;
  T* product_grads_;  ///< Of the products with the weight. Only for a GRU do they differ from those of the sums.
  Scratch<T> projected_grads_;
  Scratch<T> unprojected_;
};

template <class T>
void run_sweep_backward(const Sweep<T, const T>& p, const T* grad, const SweepGradients<T>& out) {
  const int64_t parts = count_batch_parts(p);
  const BackwardSweep<T> sweep(p, grad, out, parts > 1 ? 1 : available_threads());
  for_each_batch_part(p.batch, parts, [&](Sequences sequences) { sweep.run(sequences); });
  sweep.sum_weight_grads();
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
