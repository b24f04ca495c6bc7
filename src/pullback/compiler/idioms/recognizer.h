// Finds fused ops that a program has spelled out, and calls them instead.
//
// `idioms/` works above autograd, so that a fused op brings its own pullback and saves only what that reads. The
// program's calls are recorded as usual, and `RecentCalls` keeps the last few. When a call completes a pattern of
// `idioms.h`, the fused op is recorded too. Which of the two counts stays open for as long as it can, because the
// program may yet use a tensor within the spelling, as it does if it returns the weights of an attention or asks for
// their gradient. The other is then dead code.
#pragma once

#include "pullback/compiler/idioms/idioms.h"
#include "pullback/compiler/plan/trace.h"

namespace pullback::idioms {

class Recognizer {
 public:
  using Choice = capture::Trace::Choice;
  /// Lets the trace take the elements of `result` from `fused`, if it can.
  using Offer = FunctionRef<std::optional<Choice>(const Tensor& result, const Tensor& fused)>;

  explicit Recognizer(double memory_budget) : memory_budget_(memory_budget) {}

  /// Makes the call through `layer`, and offers a fused result if the call completes an idiom.
  Tensors observe(const Call& call, Tensors (*layer)(const Call&), Offer offer);

  /// Whether the calls that are being made are those of a fused op.
  bool is_fusing() const { return is_fusing_; }

  /// Decides for the fused op wherever nothing can tell, and forgets all calls. Without this, the spellings count.
  void settle(FunctionRef<void(const Choice&)> prefer_fused);

 private:
  struct Candidate {
    int32_t last_call;
    Choice choice;
    /// The result's node, whose one edge leads into the spelling until it is redirected to `fused`. It may be null.
    Ref<autograd::Node> junction;
    autograd::Edge fused;
    SmallVector<const autograd::Node*, 4> operand_nodes;
    /// Without a junction: the memory of the tensors within the spelling.
    SmallVector<Ref<detail::Storage>, 8> inner_memory;

    bool is_observed() const;
  };

  bool try_fusing(const Idiom& idiom, const graph::Match& match, const Call& call, Offer offer);

  double memory_budget_;
  RecentCalls calls_;
  /// For each idiom, one more than the number of the latest call that is its hallmark.
  SmallVector<int32_t, 8> hallmark_ends_;
  std::vector<Candidate> candidates_;
  bool is_fusing_ = false;
};

}  // namespace pullback::idioms
