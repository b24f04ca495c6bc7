#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "pullback/base/thread_team.h"

namespace pullback {
namespace {

constinit thread_local Rehearsal* current_rehearsal = nullptr;

}  // namespace

Rehearsal::Rehearsal() : outer_(std::exchange(current_rehearsal, this)) {}

Rehearsal::~Rehearsal() { current_rehearsal = outer_; }

Rehearsal* Rehearsal::current() { return current_rehearsal; }

void Rehearsal::run(int tasks, FunctionRef<void(int)> task) {
  std::vector<double> busy(num_threads());
  double longest = 0;
  for (int i = 0; i < tasks; ++i) {
    const auto start = std::chrono::steady_clock::now();
    task(i);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    *std::ranges::min_element(busy) += seconds;
    longest = std::max(longest, seconds);
    totals_.work += seconds;
  }
  ++totals_.loops;
  totals_.longest += longest;
  totals_.shared += std::ranges::max(busy);
}

}  // namespace pullback
