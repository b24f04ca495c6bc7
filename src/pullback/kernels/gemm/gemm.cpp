// Decides how many threads a product gets, and which implementation.
#include "pullback/kernels/gemm/gemm.h"

#include <algorithm>
#include <type_traits>

#include "pullback/base/parallel.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/cells.h"
#include "pullback/kernels/gemm/zeros.h"
#include "pullback/kernels/libraries.h"

namespace pullback::kernels {
namespace {

/// A few microseconds of multiply-adds, which is what it takes to start a thread and to move operands to its cache.
constexpr double kProductWorkPerThread = 1 << 17;
/// oneDNN takes microseconds for each call, and packs both operands. Below this much work, that overhead dominates.
constexpr double kLeastOneDnnWork = 1 << 23;
constexpr double kLeastBfloat16Work = 1 << 18;
constexpr int64_t kLeastOneDnnSize = 16;

/// The time that a product takes, in multiply-adds. With few rows or columns, reading the operands sets it.
template <class T, class B>
double product_work(const Product<T, B>& p) {
  constexpr int64_t kLeastReuse = 4;
  return static_cast<double>(std::max(p.m, kLeastReuse)) * std::max(p.n, kLeastReuse) * std::max<int64_t>(p.k, 1);
}

int threads_for_work(double work) {
  if (work < 2 * kProductWorkPerThread) return 1;
  return static_cast<int>(std::min<double>(available_threads(), work / kProductWorkPerThread));
}

/// With AVX2 or AVX-512, `highway_gemm` is at least as fast at every size. Only oneDNN has kernels for the bfloat16
/// instructions.
template <class T, class B>
bool prefers_onednn(const Product<T, B>& p) {
  if constexpr (std::is_same_v<T, BFloat16>) return product_work(p) >= kLeastBfloat16Work && has_bfloat16_products();
  return std::is_same_v<B, float> && product_work(p) >= kLeastOneDnnWork &&
         std::min({p.m, p.n, p.k}) >= kLeastOneDnnSize && !runs_avx2_or_avx512();
}

template <class T, class B>
void multiply_with_own_kernel(const Product<T, B>& p, const Needed& needed) {
  if constexpr (std::is_floating_point_v<T>) {
    highway_gemm(p, needed);
  } else {
    widened_gemm(p, needed);
  }
}

template <class T, class B>
void multiply_with_onednn(const Product<T, B>& p, const Needed& needed) {
  if constexpr (std::is_same_v<B, float> || std::is_same_v<T, BFloat16>) {
    if (onednn_gemm(p)) return;
  }
  multiply_with_own_kernel(p, needed);
}

/// Requires that no size is 0.
template <class T, class B>
void multiply_inexact(Product<T, B> p, const Epilogue* epilogue) {
  if constexpr (std::is_floating_point_v<B>) {
    if (std::max({p.m, p.n, p.k}) <= kTinySide && p.bias == nullptr && !p.accumulate) {
      tiny_gemm(p);
      if (epilogue != nullptr) (*epilogue)({0, p.m, 0, p.n});
      return;
    }
    // Transposed, this is a product with one row, which has a fast path.
    if (p.n == 1 && p.out_row_stride == 1 && p.bias == nullptr && epilogue == nullptr) p = transposed_product(p, p.out);
  }
  const int threads = threads_for_work(product_work(p));
  if (prefers_onednn(p)) return multiply_in_cells<T, B>(p, {}, multiply_with_onednn, threads, epilogue);
  const NonzeroParts nonzero = find_nonzero_parts(p);
  if (!nonzero.terms.empty()) p.k = std::ssize(nonzero.terms);
  multiply_in_cells<T, B>(p, {nonzero.rows, nonzero.terms}, multiply_with_own_kernel, threads, epilogue);
}

/// Integers wrap around on overflow.
template <class T, class B>
void plain_gemm(const Product<T, B>& p, int64_t first_row, int64_t end_row) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  for (int64_t i = first_row; i < end_row; ++i) {
    for (int64_t j = 0; j < p.n; ++j) {
      T& out = p.out[i * p.out_row_stride + j];
      Sum sum = p.accumulate ? static_cast<Sum>(out) : 0;
      if (p.bias != nullptr) sum += static_cast<Sum>(p.bias[j]);
      for (int64_t l = 0; l < p.k; ++l)
        sum += static_cast<Sum>(*corner(p.a, i, l).data) * static_cast<Sum>(*corner(p.b, l, j).data);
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

template <class T, class B>
void gemm(const Product<T, B>& p) {
  if (p.m == 0 || p.n == 0) return;
  if constexpr (!std::is_integral_v<T>) {
    if (p.k > 0) return multiply_inexact(p, nullptr);
  }
  parallel_for(p.m, std::max<int64_t>(p.m / threads_for_work(product_work(p)), 1), [&](int64_t begin, int64_t end) {
    plain_gemm(p, begin, end);
  });
}

template <std::floating_point T, class B>
void gemm_then(const Product<T, B>& p, Epilogue epilogue) {
  multiply_inexact(p, &epilogue);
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
  parallel_for(whole, threads == 1 ? count : static_cast<int64_t>(kProductWorkPerThread / work) + 1, multiply);
  multiply(whole, count);
}

template void gemm(const Product<float>&);
template void gemm(const Product<double>&);
template void gemm(const Product<int64_t>&);
template void gemm(const Product<BFloat16>&);
template void gemm(const Product<Float16>&);
template void gemm(const Product<float, BFloat16>&);
template void gemm(const Product<float, Float16>&);
template void gemm_then(const Product<float>&, Epilogue);
template void gemm_then(const Product<double>&, Epilogue);
template void gemm_then(const Product<float, BFloat16>&, Epilogue);
template void gemm_then(const Product<float, Float16>&, Epilogue);
template void batched_gemm(const Product<float>&, Extents, const BatchStrides&);
template void batched_gemm(const Product<double>&, Extents, const BatchStrides&);
template void batched_gemm(const Product<int64_t>&, Extents, const BatchStrides&);
template void batched_gemm(const Product<BFloat16>&, Extents, const BatchStrides&);
template void batched_gemm(const Product<Float16>&, Extents, const BatchStrides&);

}  // namespace pullback::kernels
