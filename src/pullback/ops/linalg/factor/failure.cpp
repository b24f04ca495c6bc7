#include "pullback/ops/linalg/factor/failure.h"

#include "pullback/ops/linalg/factor/error.h"
#include "pullback/ops/linalg/factor/operands.h"

namespace pullback::detail {
namespace {

std::string reason_for_failure(Attempt attempt, int32_t info) {
  if (info == kernels::kNotFinite) return "The input matrix contained non-finite values.";
  switch (attempt) {
    case Attempt::cholesky:
      return fmt::format(
          "The factorization could not be completed because the input is not positive-definite (the leading minor of "
          "order {} is not positive-definite).",
          info);
    case Attempt::cholesky_inverse:
    case Attempt::inv:
      return fmt::format("The diagonal element {} is zero, so the input matrix is singular and has no inverse.", info);
    case Attempt::solve: return "The solver failed because the input matrix is singular.";
    case Attempt::lu_factor:
      return fmt::format("U[{0},{0}] is zero, so the matrix is singular. lu_factor_ex gives the factors anyway.", info);
    case Attempt::ldl_factor:
      return fmt::format(
          "D[{0},{0}] is zero, so the matrix is singular. ldl_factor_ex gives the factors anyway.", info);
    case Attempt::lstsq:
      return fmt::format(
          "The input matrix does not have full rank, or is too ill-conditioned for this driver (error code: {}).",
          info);
    default:
      return fmt::format("The algorithm failed to converge, as the matrix is ill-conditioned (error code: {}).", info);
  }
}

bool is_success(int32_t info) { return info == 0; }

const Op success_op =
    primitive("_require_success", "Tensor info, int attempt")
        .shape([](const Tensor& info) { return TensorMeta{info.shape().copy(), DType::int32}; })
        .kernel([](const Tensor& out, const Tensor& info, Attempt attempt) {
          constexpr auto kNames = std::to_array<std::string_view>(
              {"linalg.cholesky", "cholesky_inverse", "linalg.inv", "linalg.solve", "linalg.lu_factor",
               "linalg.ldl_factor", "linalg.eigh", "linalg.eig", "linalg.svd", "linalg.lstsq"});
          copy_elements(out, info);
          const std::span codes(out.data<int32_t>(), out.numel());
          const auto failed = std::ranges::find_if_not(codes, is_success);
          if (failed == codes.end()) return;
          fail<LinAlgError>("{}: {}{}", kNames.at(static_cast<size_t>(attempt)),
                            out.dim() > 0 ? fmt::format("(Batch element {}): ", failed - codes.begin()) : "",
                            reason_for_failure(attempt, *failed));
        })
        .checks_values(0, [](const Tensor& info) { return all_elements<int32_t>(info, is_success); })
        .axes([] { return "...->..."; })
        .batching(Batching::leading);

}  // namespace

void require_success(const Tensor& info, Attempt attempt) { success_op(info, static_cast<int64_t>(attempt)); }

}  // namespace pullback::detail
