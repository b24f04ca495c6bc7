#include "pullback/kernels/libraries.h"

#include "pullback/kernels/simd/targets.h"

#include <fmt/core.h>
#include <hwy/highway.h>
#include <strings.h>

#include <cstdlib>
#include <oneapi/dnnl/dnnl.hpp>

namespace pullback::kernels {

namespace {

/// Applies PULLBACK_INSTRUCTIONS when the library is loaded, which is before any kernel has been chosen.
const bool is_held_to_avx2 = [] {
  const char* wanted = std::getenv("PULLBACK_INSTRUCTIONS");
  if (wanted == nullptr || strcasecmp(wanted, "avx2") != 0) return false;
  hwy::DisableTargets(HWY_AVX3);
  return true;
}();

}  // namespace

std::string instruction_set() {
  const int64_t best = hwy::SupportedAndGeneratedTargets().front();
  if (best == HWY_AVX3) return "AVX-512";
  return best == HWY_SCALAR || best == HWY_EMU128 ? "portable" : hwy::TargetName(best);
}

bool has_bfloat16_products() {
  // With AVX-512 alone, oneDNN would emulate the instructions, which is slower than widening the operands.
  constexpr auto kWanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const bool has_them = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kWanted) == kWanted;
  return has_them && !is_held_to_avx2;
}

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

std::string highway_version() { return fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH); }

}  // namespace pullback::kernels
