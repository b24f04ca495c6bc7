// Chooses among the per-target versions of a function at run time. Unlike HWY_EXPORT, it works for templates.
#pragma once

#include "pullback/kernels/simd/targets.h"

#include <hwy/targets.h>

namespace pullback::kernels {

/// `Versions` follow the order of Highway's dispatch tables, whose index 0 stands for "not chosen yet".
template <class Function, Function... Versions>
Function chosen_version() {
  static constexpr Function kTable[] = {nullptr, Versions...};
  hwy::ChosenTarget& target = hwy::GetChosenTarget();
  if (!target.IsInitialized()) [[unlikely]] {
    target.Update(hwy::SupportedTargets());
  }
  return kTable[target.GetIndex()];
}

}  // namespace pullback::kernels

/// A pointer to the best version of `HWY_NAMESPACE::function` that this CPU runs. Use it where HWY_ONCE holds.
#define PULLBACK_DISPATCH(function)                                                                               \
  ::pullback::kernels::chosen_version<decltype(&HWY_STATIC_DISPATCH(function)), HWY_CHOOSE_TARGET_LIST(function), \
                                      HWY_CHOOSE_FALLBACK(function)>()
