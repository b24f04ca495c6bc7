#include "pullback/kernels/fft/plan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "pullback/kernels/steps.h"

namespace pullback::kernels {
namespace {

struct RootOfUnity {
  double real;
  double imag;
};

/// exp(-2 pi i k / n). The angle is reduced in integers to an eighth of a turn, so the root is good to an ulp for any
/// k, and exact on the axes.
RootOfUnity root_of_unity(int64_t k, int64_t n) {
  k %= n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle = std::numbers::pi / 2 * (static_cast<double>(4 * k - quarters * n) / static_cast<double>(n));
  RootOfUnity root{std::cos(angle), -std::sin(angle)};
  for (int64_t i = 0; i < quarters; ++i) root = {root.imag, -root.real};
  return root;
}

template <class T>
void append_root(ComplexTable<T>& table, int64_t k, int64_t n) {
  const RootOfUnity root = root_of_unity(k, n);
  table.push_back(static_cast<T>(root.real));
  table.push_back(static_cast<T>(root.imag));
}

/// The radices of the passes in their order. They leave out the prime factors above `kLargestRadix`.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  const auto take = [&](int radix) {
    radices.push_back(radix);
    length /= radix;
  };
  // The first pass has no twiddles, which a large radix gains most from.
  for (int radix = 3; radix <= kLargestRadix; radix += 2) {
    while (length % radix == 0) take(radix);
  }
  std::ranges::reverse(radices);
  while (length % 8 == 0 && (length % 16 != 0 || length % 32 == 0)) take(8);
  while (length % 4 == 0) take(4);
  if (length % 2 == 0) take(2);
  return radices;
}

bool has_only_small_factors(int64_t length) {
  while (length % 2 == 0) length /= 2;
  for (int factor = 3; factor <= kLargestRadix && length > 1; factor += 2) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// The cheapest length from `least` on that is a multiple of `step`, which is a power of two.
int64_t fast_length(int64_t least, int64_t step) {
  int64_t best = std::numeric_limits<int64_t>::max();
  for (const int64_t odd : {1, 3, 5, 7, 9, 15, 25}) {
    int64_t length = odd * step;
    while (length < least) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

template <class T>
RadixPlan<T> make_radix_plan(int64_t length) {
  RadixPlan<T> plan{.length = length, .places = {0}};
  int64_t span = 1;
  for (const int radix : radices_of(length)) {
    RadixPass<T>& pass = plan.passes.emplace_back(RadixPass<T>{radix, span});
    for (int j = 0; j < radix; ++j) append_root(pass.roots, j, radix);
    std::vector<int64_t> places(radix * span);
    for (int64_t k = 0; k < span; ++k) {
      for (int j = 0; j < radix; ++j) places[k * radix + j] = j * span + plan.places[k];
      for (int j = 1; j < radix && k > 0; ++j) append_root(pass.twiddles, j * k, radix * span);
    }
    plan.places = std::move(places);
    span *= radix;
  }
  return plan;
}

/// The height of the matrix that a line is folded into. Its sides should fill whole vectors, and be near each other.
int64_t folded_height(int64_t length, int64_t lanes) {
  int64_t best = 1;
  double least_cost = std::numeric_limits<double>::infinity();
  for (int64_t height = 1; height * height <= length; ++height) {
    if (length % height != 0) continue;
    const int64_t width = length / height;
    const double imbalance = std::log2(static_cast<double>(width) / static_cast<double>(height));
    const double cost = (pad_to(width, lanes) * height + pad_to(height, lanes) * width) * (1 + 0.02 * imbalance);
    if (cost < least_cost) {
      least_cost = cost;
      best = height;
    }
  }
  return best;
}

template <class T>
void add_matrix_twiddles(FourierPlan<T>& plan, int64_t lanes) {
  const int64_t height = pad_to(plan.columns.length, lanes);
  for (int64_t column = 0; column < plan.rows.length; column += lanes) {
    for (int64_t k = 0; k < height; ++k) append_root(plan.vector_twiddles, k * column, plan.padded);
  }
  plan.lane_twiddles.resize(2 * height * lanes);
  for (int64_t k = 0; k < height; ++k) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const RootOfUnity root = root_of_unity(k * lane, plan.padded);
      plan.lane_twiddles[2 * k * lanes + lane] = static_cast<T>(root.real);
      plan.lane_twiddles[(2 * k + 1) * lanes + lane] = static_cast<T>(root.imag);
    }
  }
}

/// The filter is transformed in double, so that in float it has only the error of one rounding.
template <class T>
void add_chirp(FourierPlan<T>& plan) {
  const int64_t n = plan.length, padded = plan.padded;
  ComplexTable<double> chirp, taps(2 * padded), filter(2 * padded);
  for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j + 1) % (2 * n), ++j) {
    append_root(chirp, square, 2 * n);
  }
  for (int64_t lag = 1 - plan.inputs; lag < plan.outputs; ++lag) {
    const int64_t place = lag < 0 ? lag + padded : lag;
    taps[2 * place] = chirp[2 * std::abs(lag)];
    taps[2 * place + 1] = -chirp[2 * std::abs(lag) + 1];
  }
  const int64_t axis = 0, stride = 1;
  fourier_transform<double>(
      {.kind = FourierKind::complex,
       .shape = {&padded, 1},
       .axes = {&axis, 1},
       .in = taps.data(),
       .in_strides = &stride,
       .out = filter.data(),
       .out_strides = &stride,
       .scale = 1 / static_cast<double>(padded)});
  plan.chirp.assign(chirp.begin(), chirp.end());
  plan.filter.assign(filter.begin(), filter.end());
}

}  // namespace

FourierSizes::FourierSizes(FourierKind kind, int64_t line_length, int64_t lanes) {
  const bool is_odd = line_length % 2 != 0;
  length = kind == FourierKind::complex || is_odd ? line_length : line_length / 2;
  inputs = kind == FourierKind::half_to_real && is_odd ? length / 2 + 1 : length;
  outputs = kind == FourierKind::real_to_half && is_odd ? length / 2 + 1 : length;
  padded =
      has_only_small_factors(length) ? length : fast_length(inputs + outputs - 1, std::max<int64_t>(lanes * lanes, 4));
}

template <class T>
FourierPlan<T> make_fourier_plan(FourierKind kind, int64_t length, int64_t lanes) {
  FourierPlan<T> plan{FourierSizes(kind, length, lanes)};
  plan.columns = make_radix_plan<T>(lanes > 0 ? folded_height(plan.padded, lanes) : plan.padded);
  if (lanes > 0) {
    plan.rows = make_radix_plan<T>(plan.padded / plan.columns.length);
    // The lanes past the last column get places of their own, which nothing reads.
    for (int64_t j = plan.rows.length; j % lanes != 0; ++j) plan.rows.places.push_back(j);
    add_matrix_twiddles(plan, lanes);
  } else {
    plan.places_in_order.resize(plan.length + 1);
    std::iota(plan.places_in_order.begin(), plan.places_in_order.end(), 0);
  }
  if (plan.convolves()) add_chirp(plan);
  if (plan.length != length) {
    for (int64_t k = 0; k <= length / 4; ++k) append_root(plan.untangling_roots, k, length);
  }
  return plan;
}

template FourierPlan<float> make_fourier_plan(FourierKind, int64_t, int64_t);
template FourierPlan<double> make_fourier_plan(FourierKind, int64_t, int64_t);

}  // namespace pullback::kernels
