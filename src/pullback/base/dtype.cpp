#include "pullback/base/dtype.h"

#include <algorithm>
#include <optional>

#include "pullback/base/error.h"

namespace pullback::detail {

static_assert(std::ranges::all_of(kDTypeTraits, [](const DTypeTraits& row) { return &traits_of(row.dtype) == &row; }),
              "the rows must be in the order of the enum");

DType smallest_holding_both(DType a, DType b) {
  if (holds_values_of(a, b)) return a;
  if (holds_values_of(b, a)) return b;
  std::optional<DType> best;
  for (const DType each : kAllDTypes) {
    const bool holds = kind_of(each) == kind_of(a) && holds_values_of(each, a) && holds_values_of(each, b);
    if (holds && (!best || item_size(each) < item_size(*best))) best = each;
  }
  if (!best) fail("Promotion of {} and {} is not supported: no dtype holds both; convert one with to()", a, b);
  return *best;
}

}  // namespace pullback::detail
