#include "pullback/kernels/libraries.h"

#include "pullback/kernels/simd/targets.h"

#include <fmt/core.h>
#include <hwy/highway.h>

#include <oneapi/dnnl/dnnl.hpp>

namespace pullback::kernels {

std::string instruction_set() {
  const int64_t best = hwy::SupportedAndGeneratedTargets().front();
  if (best == HWY_AVX3) return "AVX-512";
  return best == HWY_SCALAR || best == HWY_EMU128 ? "portable" : hwy::TargetName(best);
}

bool has_bfloat16_products() {
  // With AVX-512 alone, oneDNN would emulate the instructions, which is slower than widening the operands.
  constexpr auto kWanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const bool has_them = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kWanted) == kWanted;
  return has_them;
}

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

std::string highway_version() { return fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH); }

}  // namespace pullback::kernels
