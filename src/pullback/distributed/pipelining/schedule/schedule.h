// A pipeline schedule is data: what each rank does, in order.
//
// Because it is data, published schedules (`builtin.h`), searched ones (`search.h`) and users' files (`csv.h`) all go
// through one verifier, one simulator and one executor. Nothing in this folder touches a tensor or communicates.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pullback/base/error.h"

namespace pullback::pipelining {

using pullback::opt_in;  // Lets fmt format this namespace's types with `to_string`.

inline constexpr int kMostRanks = 4096;
inline constexpr int kMostStages = 1 << 16;
inline constexpr int kMostForwardPasses = 1 << 23;  ///< Stages times microbatches.

/// Throws a ValueError unless each count is at least 1 and within the limits above.
void check_size(int64_t ranks, int64_t stages, int64_t microbatches);

enum class Pass : uint8_t {
  forward,
  backward,     ///< Both halves in one pass.
  input_half,   ///< The gradients of the stage's inputs, which the stage before it waits for.
  weight_half,  ///< The rest, which nothing waits for.
};

namespace detail {

/// In the order of `Pass`.
inline constexpr std::string_view kPassLetters = "FBIW";

}  // namespace detail

struct Action {
  int stage;
  Pass pass;
  int microbatch;

  friend bool operator==(const Action&, const Action&) = default;
};

/// As in a CSV file: the stage, F, B, I or W, and the microbatch.
std::string to_string(const Action& action);

/// Transfers are implied. A pass sends its results when it ends and never waits for them to be received.
struct Schedule {
  int stages = 0;
  int microbatches = 0;
  std::vector<std::vector<Action>> ranks;

  /// The rank that has the stage's actions.
  int rank_of(int stage) const;
};

/// When an action ran, or would run, in seconds.
struct TimedAction {
  Action action;
  double start;
  double end;
};

/// The timed actions of each rank, in order.
using Timeline = std::vector<std::vector<TimedAction>>;

}  // namespace pullback::pipelining
