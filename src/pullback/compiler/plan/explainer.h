// Builds an explanation from the segments that run.
#pragma once

#include <map>

#include "pullback/compiler/plan/explanation.h"
#include "pullback/compiler/plan/plan.h"

namespace pullback::capture {

enum class Direction : uint8_t { forward, backward };

/// For one thread at a time.
class Explainer {
 public:
  void begin(const Plan& plan, Direction direction, std::string_view reason, const std::string& compile_reason,
             const std::vector<graph::Memory>& inputs);
  /// Notes the operands of which the call's pullbacks need the shape and no elements.
  void note_saved_sizes(const Call& call, const Tensor& result);
  void end(const Plan& plan, graph::Frame& frame);

  /// What has run since this was last called.
  Explanation take();

  /// Whether the function has run a backward pass of its own, and so freed what another would need.
  bool ran_backward = false;

 private:
  std::string vertex(graph::ValueId value) const;
  void draw(const Plan& plan, const std::vector<graph::Memory>& inputs);

  Explanation explanation_;
  std::vector<std::string> saved_sizes_;  ///< Of the graph that is being recorded.
  /// The vertex for each memory that an earlier graph left behind. Holding it keeps its address from being used again.
  std::map<const Storage*, std::pair<Ref<Storage>, std::string>> left_behind_;
};

}  // namespace pullback::capture
