// A row's slope is the mean of the head's rows under the softmax, less the target's row. That mean is built up block by
// block beside the softmax's sum, and both are rescaled when a larger logit appears, so no logit is needed twice.
#include "pullback/kernels/head_loss.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/parts.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/packed/packing.h"
#include "pullback/kernels/packed/product.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/head_loss.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/sigmoids-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Caps the logits in place, and returns the largest. It may overlook a NaN, which then reaches the sum instead.
HWY_FLATTEN float cap_logits(int64_t count, float* logits, float cap) {
  if (cap > 0) {
    const auto limit = simd::broadcast(cap), inverse = simd::broadcast(1 / cap);
    simd::for_each<float>(count, [&](auto at) HWY_ATTR {
      at.store(hn::Mul(math::tanh(hn::Mul(at.load(logits), inverse)), limit), logits);
    });
  }
  return simd::fold(
      count, -std::numeric_limits<float>::infinity(), [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); },
      [&](auto at) HWY_ATTR { return at.load(logits); });
}

/// Returns the sum of exp(logit - shift), and replaces each logit by its term times `factor` and the cap's derivative.
HWY_FLATTEN float exponentiate_logits(int64_t count, float* logits, float cap, float shift, float factor) {
  const auto shifts = simd::broadcast(shift), factors = simd::broadcast(factor);
  const auto curvature = simd::broadcast(cap > 0 ? factor / (cap * cap) : 0);
  // Smaller terms change no sum, and their products could be subnormal, which is slow.
  const auto negligible = simd::broadcast(-50.0F);
  return simd::sum<float>(count, [&](auto at) HWY_ATTR {
    const auto logit = at.load(logits), exponent = hn::Sub(logit, shifts);
    const auto term = hn::IfThenZeroElse(hn::Lt(exponent, negligible), math::exp_bounded(exponent));
    at.store(hn::Mul(term, cap > 0 ? hn::NegMulAdd(hn::Mul(logit, logit), curvature, factors) : factors), logits);
    return term;
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

// A block of logits is at most this large: 3 MiB.
constexpr int64_t kBlockRows = 512;
constexpr int64_t kBlockClasses = 24 * kTileSide;

/// Some labelled rows, and their logits for one range of classes at a time.
class LogitBlock {
 public:
  LogitBlock(const HeadLoss& problem, std::span<const int64_t> rows)
      : p_(problem), rows_(rows), features_(size() * p_.width), logits_(size() * std::min(kBlockClasses, p_.classes)) {
    for (int64_t i = 0; i < size(); ++i)
      std::copy_n(p_.features + rows[i] * p_.width, p_.width, &features_[i * p_.width]);
  }

  int64_t size() const { return std::ssize(rows_); }
  int64_t classes() const { return classes_; }

  /// Computes the logits of the next range of classes, if there is one.
  bool advance() {
    first_ += classes_;
    classes_ = std::min(kBlockClasses, p_.classes - first_);
    if (classes_ > 0) multiply(false, features_.data(), logits_.data());
    return classes_ > 0;
  }

  /// Calls `body(i, logits, target)` for each row. `target` points to the target's logit, or is null if that is in
  /// another range.
  template <class Body>
  void for_each_row(const Body& body) const {
    parallel_for(size(), grain_for(4 * classes_), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* const logits = logits_.data() + i * classes_;
        const int64_t target = p_.targets[rows_[i]] - first_;
        body(i, logits, target >= 0 && target < classes_ ? logits + target : nullptr);
      }
    });
  }

  /// Adds the head's rows, weighted by what has replaced the logits, to `sums`.
  void add_weighted_classes(float* sums) const { multiply(true, logits_.data(), sums); }

  /// Adds the features, weighted by what has replaced the logits, to the range's rows of `head_grad`.
  void add_weighted_features(float* head_grad) const {
    gemm<float>(
        {.m = classes_,
         .n = p_.width,
         .k = size(),
         .a = {logits_.data(), 1, classes_},
         .b = {features_.data(), p_.width, 1},
         .out = head_grad + first_ * p_.width,
         .out_row_stride = p_.width,
         .accumulate = true});
  }

 private:
  void multiply(bool backward, const float* input, float* out) const {
    std::visit([&](const auto& head) { multiply_by(head, backward, input, out); }, p_.head);
  }

  void multiply_by(const PackedMatrix& head, bool backward, const float* input, float* out) const {
    multiply_packed(
        {.weight = head,
         .transposed = backward,
         .rows = size(),
         .input = input,
         .out = out,
         .first_output = first_,
         .outputs = classes_,
         .accumulate = backward});
  }

  template <class T>
  void multiply_by(const Matrix<const T>& head, bool backward, const float* input, float* out) const {
    const Matrix<const T> range = corner(head, first_, 0);
    const int64_t n = backward ? p_.width : classes_, k = backward ? classes_ : p_.width;
    gemm<float, T>({size(), n, k, {input, k, 1}, backward ? range : transposed(range), out, n, nullptr, backward});
  }

  const HeadLoss& p_;
  std::span<const int64_t> rows_;
  Scratch<float> features_;
  Scratch<float> logits_;
  int64_t first_ = 0;
  int64_t classes_ = 0;
};

template <class Body>
void for_each_labelled_block(const HeadLoss& p, const Body& body) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < p.rows; ++row) {
    if (p.targets[row] != p.ignored) rows.push_back(row);
  }
  const int64_t count = std::ssize(rows), step = even_block(count, kBlockRows, 1);
  for (int64_t i = 0; i < count; i += step) body(std::span<const int64_t>(rows).subspan(i, std::min(step, count - i)));
}

float cap_derivative(float capped, float cap) { return cap > 0 ? 1 - capped * capped / (cap * cap) : 1; }

void read_class(const PackedMatrix& head, int64_t target, int64_t /*width*/, float* out) {
  unpack_rows(head, &target, 1, out);
}

template <class T>
void read_class(const Matrix<const T>& head, int64_t target, int64_t width, float* out) {
  for (int64_t k = 0; k < width; ++k) out[k] = *corner(head, target, k).data;
}

/// One row's softmax over the classes so far. The target is kept apart from the others, since its probability less 1
/// would lose its digits in a rounded product.
struct RunningSoftmax {
  float largest = std::numeric_limits<float>::lowest();
  float target = 0;
  double others = 0;  ///< The sum of exp(logit - largest).
};

void block_loss(const HeadLoss& p, std::span<const int64_t> rows, float* losses, double* log_sums, float* slopes) {
  const auto cap = PULLBACK_DISPATCH(cap_logits);
  const auto exponentiate = PULLBACK_DISPATCH(exponentiate_logits);
  const int64_t width = slopes != nullptr ? p.width : 0;
  LogitBlock block(p, rows);
  std::vector<RunningSoftmax> softmaxes(rows.size());
  const Scratch<float> sums(block.size() * width);
  std::fill_n(sums.data(), block.size() * width, 0.0F);
  while (block.advance()) {
    block.for_each_row([&](int64_t i, float* logits, float* target) {
      RunningSoftmax& softmax = softmaxes[i];
      if (const float largest = cap(block.classes(), logits, p.soft_cap); largest > softmax.largest) {
        const float shrink = std::exp(softmax.largest - largest);
        softmax.largest = largest;
        softmax.others *= shrink;
        for (int64_t k = 0; k < width; ++k) sums[i * width + k] *= shrink;
      }
      if (target != nullptr) softmax.target = std::exchange(*target, -std::numeric_limits<float>::infinity());
      softmax.others += exponentiate(block.classes(), logits, p.soft_cap, softmax.largest, 1);
      if (target != nullptr) *target = 0;
    });
    if (slopes != nullptr) block.add_weighted_classes(sums.data());
  }
  parallel_for(block.size(), grain_for(4 * width + 64), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const RunningSoftmax& softmax = softmaxes[i];
      const double gap = static_cast<double>(softmax.largest) - softmax.target;
      const double total = softmax.others + std::exp(-gap);
      losses[rows[i]] = static_cast<float>(gap + std::log(total));
      log_sums[rows[i]] = softmax.largest + std::log(total);
      if (slopes == nullptr) continue;
      float* const slope = slopes + rows[i] * width;
      std::visit([&](const auto& head) { read_class(head, p.targets[rows[i]], width, slope); }, p.head);
      const auto inverse = static_cast<float>(1 / total);
      const float missing = static_cast<float>(softmax.others / total) * cap_derivative(softmax.target, p.soft_cap);
      for (int64_t k = 0; k < width; ++k) slope[k] = sums[i * width + k] * inverse - missing * slope[k];
    }
  });
}

}  // namespace

void head_loss(const HeadLoss& p, float* losses, double* log_sums, float* slopes) {
  for (int64_t row = 0; row < p.rows; ++row) {
    if (p.targets[row] != p.ignored) continue;
    losses[row] = 0;
    log_sums[row] = 0;
    if (slopes != nullptr) std::fill_n(slopes + row * p.width, p.width, 0.0F);
  }
  for_each_labelled_block(p, [&](std::span<const int64_t> rows) { block_loss(p, rows, losses, log_sums, slopes); });
}

void head_gradient(const HeadLoss& p, const float* grad, const double* log_sums, float* head_grad) {
  const auto cap = PULLBACK_DISPATCH(cap_logits);
  const auto exponentiate = PULLBACK_DISPATCH(exponentiate_logits);
  parallel_for(p.classes * p.width, grain_for(1), [&](int64_t begin, int64_t end) {
    std::fill(head_grad + begin, head_grad + end, 0.0F);
  });
  for_each_labelled_block(p, [&](std::span<const int64_t> rows) {
    for (LogitBlock block(p, rows); block.advance();) {
      block.for_each_row([&](int64_t i, float* logits, float* target) {
        cap(block.classes(), logits, p.soft_cap);
        const float one_hot = target != nullptr ? grad[rows[i]] * cap_derivative(*target, p.soft_cap) : 0;
        const auto shift = static_cast<float>(log_sums[rows[i]]);
        const auto factor = static_cast<float>(grad[rows[i]] * std::exp(shift - log_sums[rows[i]]));
        exponentiate(block.classes(), logits, p.soft_cap, shift, factor);
        if (target != nullptr) *target -= one_hot;
      });
      block.add_weighted_features(head_grad);
    }
  });
}

}  // namespace pullback::kernels
#endif
