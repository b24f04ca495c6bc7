// Decides how many threads a product gets, and which implementation.
#include "pullback/kernels/gemm/gemm.h"

#include <algorithm>
#include <type_traits>

#include "pullback/base/parallel.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {
namespace {

/// A few microseconds of multiply-adds, which is what it takes to start a thread and to move operands to its cache.
constexpr double kProductWorkPerThread = 1 << 17;
/// oneDNN takes microseconds for each call, and packs both operands. Below this much work, that overhead dominates.
constexpr double kLeastOneDnnWork = 1 << 23;
constexpr int64_t kLeastOneDnnSize = 16;

/// The time that a product takes, in multiply-adds. With few rows or columns, reading the operands sets it.
template <class T>
double product_work(const Product<T>& p) {
  constexpr int64_t kLeastReuse = 4;
  return static_cast<double>(std::max(p.m, kLeastReuse)) * std::max(p.n, kLeastReuse) * std::max<int64_t>(p.k, 1);
}

int threads_for_work(double work) {
  if (work < 2 * kProductWorkPerThread) return 1;
  return static_cast<int>(std::min<double>(available_threads(), work / kProductWorkPerThread));
}

/// With AVX2 or AVX-512, `highway_gemm` is at least as fast at every size.
bool prefers_onednn(const Product<float>& p) {
  return product_work(p) >= kLeastOneDnnWork && std::min({p.m, p.n, p.k}) >= kLeastOneDnnSize && !runs_avx2_or_avx512();
}

template <class T>
bool is_tiny(const Product<T>& p) {
  return std::max({p.m, p.n, p.k}) <= kTinySide && p.bias == nullptr && !p.accumulate;
}

/// Integers wrap around on overflow.
template <class T>
void plain_gemm(const Product<T>& p, int64_t first_row, int64_t end_row) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t i = first_row; i < end_row; ++i) {
    for (int64_t j = 0; j < p.n; ++j) {
      T& out = p.out[i * p.out_row_stride + j];
      Sum sum = p.accumulate ? out : 0;
      if (p.bias != nullptr) sum += p.bias[j];
      for (int64_t l = 0; l < p.k; ++l) {
        sum += static_cast<Sum>(p.a.data[i * p.a.row_stride + l * p.a.column_stride]) *
               static_cast<Sum>(p.b.data[l * p.b.row_stride + j * p.b.column_stride]);
      }
      out = static_cast<T>(sum);
    }
  }
}

template <class T>
Product<T> product_in_batch(Product<T> product, int64_t index, Extents batch, const BatchStrides& strides) {
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    const int64_t position = index % batch[axis];
    product.a.data += position * strides.a[axis];
    product.b.data += position * strides.b[axis];
    product.out += position * strides.out[axis];
  }
  return product;
}

}  // namespace

template <class T>
void gemm(const Product<T>& p) {
  if (p.m == 0 || p.n == 0) return;
  if constexpr (std::is_floating_point_v<T>) {
    if (is_tiny(p)) return tiny_gemm(p);
  }
  const int threads = threads_for_work(product_work(p));
  if constexpr (std::is_integral_v<T>) {
    parallel_for(
        p.m, std::max<int64_t>(p.m / threads, 1), [&](int64_t begin, int64_t end) { plain_gemm(p, begin, end); });
  } else if (p.k == 0) {
    plain_gemm(p, 0, p.m);
  } else if (p.n == 1 && p.out_row_stride == 1 && p.bias == nullptr) {
    // Transposed, this is a product with one row, which has a fast path.
    highway_gemm(transposed_product(p, p.out), threads);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (prefers_onednn(p) && onednn_gemm(p)) return;
    }
    highway_gemm(p, threads);
  }
}

template <std::floating_point T>
void gemm_then(const Product<T>& p, FunctionRef<void(const ResultBlock&)> epilogue) {
  const int threads = threads_for_work(product_work(p));
  if constexpr (std::is_same_v<T, float>) {
    if (prefers_onednn(p) && onednn_gemm(p)) {
      parallel_for(p.m, std::max<int64_t>(p.m / threads, 1), [&](int64_t begin, int64_t end) {
        epilogue({begin, end - begin, 0, p.n});
      });
      return;
    }
  }
  if (is_tiny(p)) {
    tiny_gemm(p);
    return epilogue({0, p.m, 0, p.n});
  }
  highway_gemm(p, threads, &epilogue);
}

template <class T>
void batched_gemm(const Product<T>& first, Extents batch, const BatchStrides& strides) {
  int64_t count = 1;
  for (const int64_t size : batch) count *= size;
  if (count == 0 || first.m == 0 || first.n == 0) return;

  // Giving each thread whole products is most efficient. The remainder, which would leave threads idle, is split within
  // each product if those are large enough.
  const double work = product_work(first);
  const int threads = threads_for_work(work * count);
  const int64_t whole = threads_for_work(work) == threads ? count - count % threads : count;
  const auto multiply = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) gemm(product_in_batch(first, i, batch, strides));
  };
  parallel_for(whole, std::max<int64_t>(whole / threads, 1), multiply);
  multiply(whole, count);
}

template void gemm(const Product<float>&);
template void gemm(const Product<double>&);
template void gemm(const Product<int64_t>&);
template void gemm_then(const Product<float>&, FunctionRef<void(const ResultBlock&)>);
template void gemm_then(const Product<double>&, FunctionRef<void(const ResultBlock&)>);
template void batched_gemm(const Product<float>&, Extents, const BatchStrides&);
template void batched_gemm(const Product<double>&, Extents, const BatchStrides&);
template void batched_gemm(const Product<int64_t>&, Extents, const BatchStrides&);

}  // namespace pullback::kernels
