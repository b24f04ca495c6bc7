// Transforms a batch of lines, one in each lane.
#if defined(PULLBACK_KERNELS_FFT_ACROSS_LINES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_FFT_ACROSS_LINES_INL_H_
#undef PULLBACK_KERNELS_FFT_ACROSS_LINES_INL_H_
#else
#define PULLBACK_KERNELS_FFT_ACROSS_LINES_INL_H_
#endif

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/fft/butterflies-inl.h"
#include "pullback/kernels/fft/line_group-inl.h"
#include "pullback/kernels/fft/lines.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::fourier {

/// One thread's memory for transforming groups of lines.
template <class T>
class GroupTransformer {
 public:
  GroupTransformer(const FourierLines<T>& lines, const FourierPlan<T>& plan)
      : lines_(lines),
        plan_(plan),
        factors_(lines),
        memory_((lines.kind == FourierKind::complex && !plan.convolves() ? 1 : 2) * (plan.padded + 1)),
        work_(memory_.data()),
        spare_(work_ + plan.padded + 1),
        in_order_(plan.places_in_order.data()),
        places_(plan.convolves() ? in_order_ : plan.columns.places.data()) {}

  void transform(const LineGroup<T>& in, const LineGroup<T>& out) {
    const int64_t n = lines_.length, bins = n / 2 + 1;
    int64_t numbers = 2 * n;
    if (lines_.kind == FourierKind::complex) {
      load_lines(in, lines_.in, numbers, factors_.in_imag, work_, places_);
      transform_work();
    } else if (lines_.kind == FourierKind::real_to_half) {
      n % 2 == 0 ? from_even_signal(in) : from_odd_signal(in);
      keep_real_ends(work_);
      numbers = 2 * bins;
    } else {
      load_lines(in, lines_.in, 2 * bins, factors_.in_imag, spare_, in_order_);
      keep_real_ends(spare_);
      n % 2 == 0 ? to_even_signal() : to_odd_signal();
      numbers = n;
    }
    store_lines(work_, numbers, factors_.out_real, factors_.out_imag, out, lines_.out);
  }

 private:
  /// Transforms the plan's inputs, which are at `places_` in `work_`, into its outputs, which are there in order.
  void transform_work() {
    Slot<T>*const work = work_, *const spare = spare_;
    const int64_t* const places = plan_.columns.places.data();
    const int64_t inputs = plan_.inputs, outputs = plan_.outputs, padded = plan_.padded;
    if (!plan_.convolves()) {
      for (int64_t j = inputs; j < padded; ++j) work[places[j]].set(zero<T>());
      return transform_lanes(plan_.columns, work);
    }
    const T *const chirp = plan_.chirp.data(), *const filter = plan_.filter.data();
    for (int64_t j = 0; j < inputs; ++j) spare[places[j]].set(work[j].get() * entry(chirp, j));
    for (int64_t j = inputs; j < padded; ++j) spare[places[j]].set(zero<T>());
    transform_lanes(plan_.columns, spare);
    // An inverse transform is a forward one between two conjugations.
    for (int64_t k = 0; k < padded; ++k) work[places[k]].set(conj(spare[k].get() * entry(filter, k)));
    transform_lanes(plan_.columns, work);
    for (int64_t k = 0; k < outputs; ++k) work[k].set(conj(work[k].get()) * entry(chirp, k));
  }

  void keep_real_ends(Slot<T>* bins) const {
    const auto keep = [&](Slot<T>& bin) HWY_ATTR {
      bin.set({hn::Mul(bin.get().real, broadcast(factors_.ends)), hn::Zero(Tag<T>())});
    };
    keep(bins[0]);
    if (lines_.length % 2 == 0) keep(bins[lines_.length / 2]);
  }

  void untangle_bins(const Slot<T>* from, Slot<T>* to, const int64_t* places) const {
    const int64_t half = plan_.length;
    const T* const roots = plan_.untangling_roots.data();
    for (int64_t k = 0; 2 * k <= half; ++k) {
      Complex<T> low = from[k].get(), high = from[half - k].get();
      untangle(low, high, entry(roots, k));
      to[k > 0 ? places[half - k] : half].set(high);
      to[places[k]].set(low);
    }
  }

  void from_even_signal(const LineGroup<T>& in) {
    load_lines(in, lines_.in, lines_.length, T{1}, work_, places_);
    transform_work();
    work_[plan_.length].set(work_[0].get());
    untangle_bins(work_, work_, in_order_);
  }

  void from_odd_signal(const LineGroup<T>& in) {
    load_lines(in, lines_.in, lines_.length, T{1}, spare_, in_order_);
    for (int64_t j = 0, n = lines_.length; j < n; ++j) {
      work_[places_[j]].set({hn::Load(Tag<T>(), spare_[j / 2].parts + j % 2 * kLanes<T>), hn::Zero(Tag<T>())});
    }
    transform_work();
  }

  void to_even_signal() {
    untangle_bins(spare_, work_, places_);
    transform_work();
  }

  void to_odd_signal() {
    for (int64_t k = 0; k < plan_.inputs; ++k) work_[places_[k]].set(spare_[k].get());
    transform_work();
    for (int64_t j = 0, n = lines_.length; j < n; j += 2) {
      work_[j / 2].set({work_[j].get().real, hn::Neg(work_[std::min(j + 1, n - 1)].get().real)});
    }
  }

  const FourierLines<T>& lines_;
  const FourierPlan<T>& plan_;
  FourierFactors<T> factors_;
  Scratch<Slot<T>> memory_;
  Slot<T>* work_;
  Slot<T>* spare_;  ///< There is none for a complex transform that does not convolve.
  const int64_t* in_order_;
  const int64_t* places_;
};

template <class T>
void transform_across_lines(const FourierLines<T>& lines, const FourierPlan<T>& plan) {
  const int64_t count = count_points(lines.batch);
  // Lines that are not contiguous are copied fast only while they are adjacent, so their groups stay within a run of
  // the innermost loop, unless that leaves most lanes idle.
  const bool is_contiguous = lines.has_contiguous_input() && lines.has_contiguous_output();
  const int64_t run = is_contiguous || 2 * lines.batch[0].size < kLanes<T> ? count : lines.batch[0].size;
  const int64_t groups_in_run = count_steps(run, kLanes<T>);
  const int64_t grain = grain_for(2 * plan.padded * kLanes<T>);
  parallel_for(count / run * groups_in_run, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    GroupTransformer<T> transformer(lines, plan);
    LineGroup<T> in{lines.in_step, lines.kind != FourierKind::real_to_half};
    LineGroup<T> out{lines.out_step, lines.kind != FourierKind::half_to_real};
    int64_t within_run = begin % groups_in_run * kLanes<T>;
    Cursor cursor({lines.batch.data(), lines.batch.size()}, begin / groups_in_run * run + within_run);
    for (int64_t group = begin; group < end; ++group) {
      in.lines = out.lines = std::min(kLanes<T>, run - within_run);
      for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
        in.offsets[lane] = cursor.offsets()[0];
        out.offsets[lane] = cursor.offsets()[1];
        if (lane + 1 < in.lines) cursor.next();
      }
      cursor.next();
      within_run = within_run + in.lines == run ? 0 : within_run + in.lines;
      transformer.transform(in, out);
    }
  });
}

}  // namespace pullback::kernels::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
