// Makes a transform over several axes from transforms along one.
#include "pullback/kernels/fft/fft.h"

#include <algorithm>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/fft/lines.h"

namespace pullback::kernels {
namespace {

using FourierAxes = SmallVector<int64_t, 6>;

/// Transforms along `axis` only. The other sizes of `shape` are those of both operands.
template <class T>
void transform_axis(const FourierTransform<T>& t, int64_t axis) {
  const int64_t in_width = input_width(t.kind), out_width = output_width(t.kind);
  FourierAxes others(t.shape.begin(), t.shape.end());
  others[axis] = 1;
  const int64_t* const strides[] = {t.in_strides, t.out_strides};
  LoopNest batch = make_nest({others.data(), others.size()}, strides);
  for (Loop& loop : batch) loop.strides = {loop.strides[0] * in_width, loop.strides[1] * out_width};
  // An operand whose lines are not contiguous is quick to copy only if neighbouring lines are adjacent.
  sort_loops(batch, t.in_strides[axis] == 1 ? 1 : 0);
  merge_loops(batch, 1);
  transform_lines<T>({t.kind, t.shape[axis], std::move(batch), t.in, t.in_strides[axis] * in_width, t.out,
                      t.out_strides[axis] * out_width, t.inverse, t.folded, t.scale});
}

/// Complex transforms along each of the axes. The first writes `out`, and the others work in place.
template <class T>
void transform_each_axis(FourierTransform<T> t) {
  for (size_t i = t.axes.size(); i-- > 0;) {
    transform_axis(t, t.axes[i]);
    t.in = t.out;
    t.in_strides = t.out_strides;
    t.scale = 1;
  }
}

/// Fills the bins past the half spectrum of a contiguous result, each with the conjugate of the bin at minus its index.
template <class T>
void mirror_half_spectrum(const FourierTransform<T>& t) {
  const auto last = static_cast<int64_t>(t.shape.size()) - 1;
  const int64_t halved = t.axes.back(), width = t.shape[last];
  FourierAxes is_transformed(t.shape.size(), 0);
  for (const int64_t axis : t.axes) is_transformed[axis] = 1;
  int64_t rows = 1;
  for (const int64_t size : t.shape.first(last)) rows *= size;
  parallel_for(rows, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t first = halved == last ? width / 2 + 1 : width, image = 0;
      for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= t.shape[axis--]) {
        const int64_t size = t.shape[axis], index = rest % size;
        if (axis == halved && index > size / 2) first = 0;
        image += (is_transformed[axis] != 0 && index > 0 ? size - index : index) * t.out_strides[axis];
      }
      const T* from = t.out + 2 * image;
      T* to = t.out + 2 * row * width;
      const bool reverses = is_transformed[last] != 0;
      for (int64_t k = first; k < width; ++k) {
        const int64_t source = reverses && k > 0 ? width - k : k;
        to[2 * k] = from[2 * source];
        to[2 * k + 1] = -from[2 * source + 1];
      }
    }
  });
}

template <class T>
void transform_all_axes(const FourierTransform<T>& t) {
  if (t.kind == FourierKind::complex) return transform_each_axis(t);

  const int64_t halved = t.axes.back();
  FourierAxes half_shape(t.shape.begin(), t.shape.end());
  half_shape[halved] = half_shape[halved] / 2 + 1;
  FourierTransform<T> real = t;
  FourierTransform<T> others{
      .kind = FourierKind::complex,
      .shape = {half_shape.data(), half_shape.size()},
      .axes = t.axes.first(t.axes.size() - 1),
      .in = t.out,
      .in_strides = t.out_strides,
      .out = t.out,
      .out_strides = t.out_strides,
      .inverse = t.inverse};
  if (t.kind != FourierKind::half_to_real) {
    real.kind = FourierKind::real_to_half;
    transform_axis(real, halved);
    transform_each_axis(others);
    if (t.kind == FourierKind::real_to_whole) mirror_half_spectrum(t);
  } else if (others.axes.empty()) {
    transform_axis(real, halved);
  } else {
    FourierAxes strides(half_shape.size());
    int64_t count = 1;
    for (size_t axis = strides.size(); axis-- > 0; count *= half_shape[axis]) strides[axis] = count;
    const Scratch<T> between(2 * count);
    others.in = t.in;
    others.in_strides = t.in_strides;
    real.in = others.out = between.data();
    real.in_strides = others.out_strides = strides.data();
    transform_each_axis(others);
    transform_axis(real, halved);
  }
}

/// Cuts a batch of small transforms over several axes into pieces that stay in the cache from one axis to the next.
/// Returns false, having done nothing, if the transform is not such a batch.
template <class T>
bool try_in_pieces(const FourierTransform<T>& t) {
  constexpr int64_t kCachedElements = (256 << 10) / (2 * sizeof(T));
  const int64_t leading = std::ranges::min(t.axes);
  if (t.axes.size() == 1 || leading == 0) return false;
  const int64_t* const strides[] = {t.in_strides, t.out_strides};
  LoopNest batch = make_nest(t.shape.first(leading), strides);
  merge_loops(batch, 1);
  int64_t elements = 1;
  for (const int64_t size : t.shape.subspan(leading)) elements *= size;
  const int64_t piece = std::max<int64_t>(kCachedElements / 2 / elements, 1), count = batch[0].size;
  if (batch.size() > 1 || elements > kCachedElements || count <= piece) return false;

  // The last of the leading axes takes the place of them all.
  parallel_for(count_steps(count, piece), 1, [&](int64_t begin, int64_t end) {
    const size_t rank = t.shape.size();
    FourierAxes shape(t.shape.begin(), t.shape.end());
    FourierAxes in_strides(t.in_strides, t.in_strides + rank), out_strides(t.out_strides, t.out_strides + rank);
    std::fill_n(shape.begin(), leading, 1);
    const int64_t in_stride = in_strides[leading - 1] = batch[0].strides[0];
    const int64_t out_stride = out_strides[leading - 1] = batch[0].strides[1];
    FourierTransform<T> part = t;
    part.shape = {shape.data(), rank};
    part.in_strides = in_strides.data();
    part.out_strides = out_strides.data();
    for (int64_t first = begin * piece; first < std::min(end * piece, count); first += piece) {
      shape[leading - 1] = std::min(piece, count - first);
      part.in = t.in + first * in_stride * input_width(t.kind);
      part.out = t.out + first * out_stride * output_width(t.kind);
      transform_all_axes(part);
    }
  });
  return true;
}

}  // namespace

template <class T>
void fourier_transform(const FourierTransform<T>& t) {
  if (std::ranges::count(t.shape, 0) == 0 && !try_in_pieces(t)) transform_all_axes(t);
}

template void fourier_transform(const FourierTransform<float>&);
template void fourier_transform(const FourierTransform<double>&);

}  // namespace pullback::kernels
