// The ways in which programs spell attention, norms, rotary embeddings and a head with its loss.
#pragma once

#include <span>

#include "pullback/compiler/idioms/recent_calls.h"

namespace pullback::idioms {

/// A match of an idiom's pattern.
struct Spelling {
  /// The tensor that each variable is bound to, or an undefined one.
  std::array<Tensor, graph::Match::kMostVariables> tensors;
  const Call& last_call;
  const Tensor& result;
  double memory_budget;

  const Tensor& operator[](size_t variable) const { return tensors[variable]; }
};

struct Idiom {
  /// The name of a call that every match has, and that few other programs make.
  std::string_view hallmark;
  graph::Pattern pattern;
  /// Computes the result with a fused op. It returns an undefined tensor, and has called no op, if the operands make
  /// the spelling mean something else.
  Tensor (*fuse)(const Spelling&);
};

/// The variables below this one stand for tensors that the fused op reads. The others are numbers, or are within the
/// spelling.
inline constexpr size_t kFirstInnerVariable = 5;

std::span<const Idiom> all_idioms();

}  // namespace pullback::idioms
