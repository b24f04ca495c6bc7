// Linear least squares, by any of LAPACK's four drivers.
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"

namespace pullback::kernels::lapack {

void lstsq(const MatrixBatch& a, const MatrixBatch& b, Driver driver, double rcond, const MatrixBatch& x,
           int64_t* ranks, void* singular_values, int32_t* info) {
  // Without a right-hand side, the drivers would not find the rank.
  const int64_t m = a.rows, n = a.columns, k = std::min(m, n), width = std::max<int64_t>(b.columns, 1);
  // These bound what LAPACK documents for `gelsd`, which needs the most, with up to 32 levels of recursion.
  const int64_t integer_length = n + 107 * k + 1, real_length = 316 * k + 77 * width + n * (2 + width) + 676;
  visit_elements(a, [&]<class T>(T) {
    using Real = RealOf<T>;
    over_batch(a.count, 2 * work_of(a), [&](int64_t begin, int64_t end) {
      static const Routine<T> gels("gels"), gelsy("gelsy"), gelsd("gelsd"), gelss("gelss");
      const ColumnMajor<T> matrix(m, n), sides(std::max(m, n), width);
      const Scratch<Real> reals(kIsComplex<T> ? real_length : 1);
      const Scratch<int32_t> integers(integer_length);
      int64_t i = begin;
      int32_t rank = 0;
      const auto spectrum = [&] { return static_cast<Real*>(singular_values) + i * k; };
      const auto solve = with_workspace<T>([&](T* work, int64_t length) {
        if (k == 0) return;
        const auto call = [&](const Routine<T>& routine, auto* output, auto... rest) {
          const auto finish = [&](auto... last) {
            routine(m, n, width, matrix.data(), matrix.stride(), sides.data(), sides.stride(), output,
                    static_cast<Real>(rcond), &rank, work, length, last..., info + i);
          };
          if constexpr (kIsComplex<T>) {
            finish(reals.data(), rest...);
          } else {
            finish(rest...);
          }
        };
        switch (driver) {
          case Driver::gelsy: return call(gelsy, integers.data());
          case Driver::gelsd: return call(gelsd, spectrum(), integers.data());
          case Driver::gelss: return call(gelss, spectrum());
          default:
            gels(
                'N', m, n, width, matrix.data(), matrix.stride(), sides.data(), sides.stride(), work, length, info + i);
        }
      });
      for (; i < end; ++i) {
        matrix.load(a, i);
        sides.fill(T{});
        if (k > 0) sides.load(b, i);
        std::fill_n(integers.data(), n, 0);  // `gelsy` may move every column.
        std::fill_n(spectrum(), k, kNan<Real>);
        rank = info[i] = 0;
        if (matrix.is_finite()) {
          solve();
        } else {
          sides.fill(kNan<T>);
          if (driver != Driver::gels) info[i] = kNotFinite;
        }
        sides.store(x, i);
        ranks[i] = rank;
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
