// The forward pass of a sweep.
#if defined(PULLBACK_KERNELS_RECURRENT_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_RECURRENT_FORWARD_INL_H_
#undef PULLBACK_KERNELS_RECURRENT_FORWARD_INL_H_
#else
#define PULLBACK_KERNELS_RECURRENT_FORWARD_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/recurrent/product-inl.h"
#include "pullback/kernels/simd/sigmoids-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

template <class T>
class ForwardSweep {
 public:
  ForwardSweep(const Sweep<T, T>& p, const T* sums, T* out, int64_t threads)
      : p_(p),
        steps_(p),
        sums_(sums),
        out_(out),
        recurrence_({p.weight, 1, p.outputs}, p.outputs, gates_of(p.cell), p.width, p.steps, threads),
        projection_({p.projection, 1, p.width}, p.width, 1, p.outputs, p.steps, threads),
        unprojected_(p.projection != nullptr ? p.batch * p.width : 0) {}

  void run(Sequences sequences, const T* hidden, const T* cell) const {
    for (int64_t i = 0; i < steps_.count(); ++i) {
      const SweepStep step = steps_[i];
      const Sequences active = sequences.below(step.size), starting = active.from(steps_[i - 1].size);
      start(starting, hidden, p_.outputs, p_.hiddens + step.first_row * p_.outputs);
      if (p_.cell == RecurrentCell::lstm) start(starting, cell, p_.width, p_.cells + step.first_row * p_.width);
      recurrence_.run(i, p_.hiddens + step.first_row * p_.outputs, active, [&](const StepBlock<T>& block) HWY_ATTR {
        for (int64_t s = block.sequences.begin; s < block.sequences.end; ++s) activate(i, s, block);
      });
      if (p_.projection == nullptr) continue;
      projection_.run(i, unprojected_.data(), active, [&](const StepBlock<T>& block) HWY_ATTR {
        for (int64_t s = block.sequences.begin; s < block.sequences.end; ++s) {
          const Destinations to = destinations(i, s, block.first_unit);
          simd::for_each<T>(block.units, [&](auto at) HWY_ATTR { to.store(at, at.load(block.row(s))); });
        }
      });
    }
  }

 private:
  /// The two places to which a new hidden state goes.
  struct Destinations {
    T* out;
    T* next;

    template <class At>
    HWY_INLINE void store(At at, simd::Vector<T> hidden) const {
      at.store(hidden, out);
      at.store(hidden, next);
    }
  };

  Destinations destinations(int64_t i, int64_t sequence, int64_t unit) const {
    return {out_ + (steps_[i].first_row + sequence) * p_.outputs + unit,
            p_.hiddens + steps_.row_after(i, sequence) * p_.outputs + unit};
  }

  static void start(Sequences sequences, const T* initial, int64_t width, T* rows) {
    if (sequences.count() > 0)
      std::copy_n(initial + sequences.begin * width, sequences.count() * width, rows + sequences.begin * width);
  }

  static HWY_INLINE simd::Vector<T> sigmoid(simd::Vector<T> x) {
    const auto one = simd::broadcast(T{1});
    return hn::Div(one, hn::Add(one, math::exp(hn::Neg(x))));
  }

  void activate(int64_t i, int64_t sequence, const StepBlock<T>& block) const {
    const int64_t width = p_.width, unit = block.first_unit, row = steps_[i].first_row + sequence;
    const T* const from_input = sums_ + row * gates_of(p_.cell) * width + unit;
    const T* const from_state = block.row(sequence);
    const int64_t stride = block.gate_stride;
    T* const gates = p_.gates + row * gates_of(p_.cell) * width + unit;
    T* const unprojected = p_.projection != nullptr ? &unprojected_[sequence * width + unit] : nullptr;
    const Destinations to =
        unprojected != nullptr ? Destinations{unprojected, unprojected} : destinations(i, sequence, unit);
    block.prefetch(from_input, gates_of(p_.cell), width);
    block.prefetch(gates, gates_of(p_.cell), width);
    block.prefetch(to.out);
    block.prefetch(to.next);

    if (p_.cell == RecurrentCell::lstm) {
      const T* const before = p_.cells + row * width + unit;
      T* const after = p_.cells + steps_.row_after(i, sequence) * width + unit;
      block.prefetch(after);
      simd::for_each<T>(block.units, [=](auto at) HWY_ATTR {
        const auto sum = [=](int64_t gate) HWY_ATTR {
          return hn::Add(at.load(from_input + gate * width), at.load(from_state + gate * stride));
        };
        const auto write = sigmoid(sum(0)), keep = sigmoid(sum(1)), fresh = math::tanh(sum(2)), show = sigmoid(sum(3));
        const auto cell = hn::MulAdd(keep, at.load(before), hn::Mul(write, fresh));
        at.store(write, gates);
        at.store(keep, gates + width);
        at.store(fresh, gates + 2 * width);
        at.store(show, gates + 3 * width);
        at.store(cell, after);
        to.store(at, hn::Mul(show, math::tanh(cell)));
      });
    } else if (p_.cell == RecurrentCell::gru) {
      const T* const bias = p_.bias != nullptr ? p_.bias + unit : nullptr;
      const T* const before = p_.hiddens + row * width + unit;
      T* const shares = p_.cells + row * width + unit;
      block.prefetch(shares);
      simd::for_each<T>(block.units, [=](auto at) HWY_ATTR {
        const auto state = [=](int64_t gate) HWY_ATTR {
          const auto product = at.load(from_state + gate * stride);
          return bias != nullptr ? hn::Add(product, at.load(bias + gate * width)) : product;
        };
        const auto reset = sigmoid(hn::Add(at.load(from_input), state(0)));
        const auto keep = sigmoid(hn::Add(at.load(from_input + width), state(1)));
        const auto share = state(2), fresh = math::tanh(hn::MulAdd(reset, share, at.load(from_input + 2 * width)));
        at.store(reset, gates);
        at.store(keep, gates + width);
        at.store(fresh, gates + 2 * width);
        at.store(share, shares);
        to.store(at, hn::MulAdd(keep, hn::Sub(at.load(before), fresh), fresh));
      });
    } else {
      const bool is_tanh = p_.cell == RecurrentCell::tanh;
      simd::for_each<T>(block.units, [=](auto at) HWY_ATTR {
        const auto sum = hn::Add(at.load(from_input), at.load(from_state));
        const auto hidden = is_tanh ? math::tanh(sum) : hn::IfThenZeroElse(hn::Lt(sum, simd::broadcast(T{0})), sum);
        at.store(hidden, gates);
        to.store(at, hidden);
      });
    }
  }

  const Sweep<T, T>& p_;
  SweepSteps steps_;
  const T* sums_;
  T* out_;
  StepProduct<T> recurrence_;
  StepProduct<T> projection_;
  Scratch<T> unprojected_;  ///< [batch, width]: what the current step projects.
};

template <class T>
void run_sweep(const Sweep<T, T>& p, const T* sums, const T* hidden, const T* cell, T* out) {
  const int64_t parts = count_batch_parts(p);
  const ForwardSweep<T> sweep(p, sums, out, parts > 1 ? 1 : available_threads());
  for_each_batch_part(p.batch, parts, [&](Sequences sequences) { sweep.run(sequences, hidden, cell); });
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
