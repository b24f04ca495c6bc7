// Entering, and stepping outside of, a transform's level.
#pragma once

#include "pullback/core/dispatch/layers.h"

namespace pullback::func::detail {

using pullback::detail::as_lifted, pullback::detail::make_lifted, pullback::detail::unwrap_if_dead;
using pullback::detail::Level, pullback::detail::LevelWrapper;

/// Makes a new level the innermost for one scope, and finishes it at the end.
template <std::derived_from<Level> L>
class LevelScope {
 public:
  template <class... Args>
  explicit LevelScope(const Args&... args) : level_(make_ref<L>(args...)) {
    level_->outer = std::exchange(pullback::detail::thread_state.level, level_.get());
  }
  LevelScope(const LevelScope&) = delete;
  LevelScope& operator=(const LevelScope&) = delete;
  ~LevelScope() {
    pullback::detail::thread_state.level = level_->outer;
    level_->finished = true;
  }

  L& operator*() const { return *level_; }
  L* operator->() const { return level_.get(); }

 private:
  Ref<L> level_;
};

/// Sends ops to the levels outside `level` for one scope.
struct Outside : Scoped<Level*> {
  explicit Outside(const Level& level) : Scoped(pullback::detail::thread_state.level, level.outer) {}
};

/// The wrapper of a tensor that belongs to `level`; null for any other tensor, or an undefined one.
inline const LevelWrapper* lifted_by(const Level& level, const Tensor& tensor) {
  const LevelWrapper* lifted = tensor.defined() ? as_lifted(tensor) : nullptr;
  return lifted != nullptr && lifted->level.get() == &level ? lifted : nullptr;
}

}  // namespace pullback::func::detail
