// Products through oneDNN's matmul primitive, in versions 2.6 and 3.
#include <array>
#include <cmath>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "pullback/base/thread_team.h"
#include "pullback/kernels/gemm/backends.h"

namespace pullback::kernels {
namespace {

constexpr size_t kMostCachedMatmuls = 256;

/// Whether the matrix is row-major or column-major, with lines that do not overlap.
template <class T>
bool has_dense_lines(const Matrix<const T>& matrix, int64_t rows, int64_t columns) {
  return (matrix.column_stride == 1 && matrix.row_stride >= columns) ||
         (matrix.row_stride == 1 && matrix.column_stride >= rows);
}

/// The bfloat16 instructions take terms in pairs. oneDNN pairs an odd last term of a with itself, times 0, which would
/// turn an infinite sum into NaN.
template <class T>
bool has_unpaired_infinity(const Product<T>& p) {
  if (!std::is_same_v<T, BFloat16> || p.k % 2 == 0) return false;
  for (int64_t i = 0; i < p.m; ++i) {
    if (std::isinf(static_cast<float>(*corner(p.a, i, p.k - 1).data))) return true;
  }
  return false;
}

/// Away from x86, the implementation named "gemm:jit" generates no code and runs portable loops.
bool is_optimized_matmul(std::string_view implementation) {
#ifndef __x86_64__
  if (implementation.starts_with("gemm:jit")) return false;
#endif
  return !implementation.starts_with("ref");
}

/// A primitive with its arguments, for all products that differ only in their addresses.
template <class T>
class PreparedMatmul {
 public:
  PreparedMatmul(const Product<T>& p, const dnnl::engine& engine) {
    const auto describe = [&](int argument, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
      const dnnl::memory::desc layout({rows, columns}, kType, {row_stride, column_stride});
      arguments_.emplace(argument, dnnl::memory(layout, engine, DNNL_MEMORY_NONE));
      return layout;
    };
    const auto a = describe(DNNL_ARG_SRC, p.m, p.k, p.a.row_stride, p.a.column_stride);
    const auto b = describe(DNNL_ARG_WEIGHTS, p.k, p.n, p.b.row_stride, p.b.column_stride);
    const auto out = describe(DNNL_ARG_DST, p.m, p.n, p.out_row_stride, 1);
    const auto bias = p.bias != nullptr ? describe(DNNL_ARG_BIAS, 1, p.n, p.n, 1) : dnnl::memory::desc();

    dnnl::post_ops epilogue;
    if (p.accumulate) epilogue.append_sum();
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(epilogue);

    constexpr bool kAllowEmpty = true;
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::matmul::primitive_desc choice(engine, a, b, bias, out, attributes, kAllowEmpty);
#else
    const dnnl::matmul::primitive_desc choice(dnnl::matmul::desc(a, b, bias, out), attributes, engine, kAllowEmpty);
#endif
    if (choice && is_optimized_matmul(choice.impl_info_str())) primitive_ = dnnl::matmul(choice);
  }

  bool is_fast() const { return static_cast<bool>(primitive_); }

  void run(const Product<T>& p, dnnl::stream& stream) {
    const auto bind = [&](int argument, const T* data) {
      arguments_.at(argument).set_data_handle(const_cast<T*>(data));
    };
    bind(DNNL_ARG_SRC, p.a.data);
    bind(DNNL_ARG_WEIGHTS, p.b.data);
    bind(DNNL_ARG_DST, p.out);
    if (p.bias != nullptr) bind(DNNL_ARG_BIAS, p.bias);
    primitive_.execute(stream, arguments_);
    stream.wait();
  }

 private:
  static constexpr auto kType = std::is_same_v<T, float> ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16;

  dnnl::matmul primitive_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

/// One for each thread, because a primitive's scratch space belongs to the thread that made it.
template <class T>
struct MatmulCache {
  using Key = std::array<int64_t, 10>;

  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::map<Key, PreparedMatmul<T>> matmuls;
};

}  // namespace

template <class T>
bool onednn_gemm(const Product<T>& p) {
  if (!has_dense_lines(p.a, p.m, p.k) || !has_dense_lines(p.b, p.k, p.n) || p.out_row_stride < p.n) return false;
  if (has_unpaired_infinity(p)) return false;

  const LentThreads threads(1);
  thread_local MatmulCache<T> cache;
  if (cache.matmuls.size() > kMostCachedMatmuls) cache.matmuls.clear();
  const typename MatmulCache<T>::Key key = {
      p.m,
      p.n,
      p.k,
      p.a.row_stride,
      p.a.column_stride,
      p.b.row_stride,
      p.b.column_stride,
      p.out_row_stride,
      p.bias != nullptr,
      p.accumulate};
  PreparedMatmul<T>& matmul = cache.matmuls.try_emplace(key, p, cache.engine).first->second;
  if (!matmul.is_fast()) return false;
  matmul.run(p, cache.stream);
  return true;
}

template bool onednn_gemm(const Product<float>&);
template bool onednn_gemm(const Product<BFloat16>&);

}  // namespace pullback::kernels
