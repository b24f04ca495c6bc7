// One run of a job's ranks, from their start until all have ended.
#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <vector>

#include "pullback/comm/job/relay.h"
#include "pullback/comm/job/reports.h"
#include "pullback/comm/job/starter.h"

namespace pullback::comm::job {

class Attempt {
 public:
  Attempt(const LaunchOptions& options, Command command, CaughtSignals& signals);

  /// Passes on signals and the standard streams until the attempt is over.
  JobOutcome wait();

  /// Whether it got as far as starting every rank.
  bool has_started() const { return size_ > 0 && std::ssize(started_) == size_; }

 private:
  enum class Phase : uint8_t {
    starting,
    running,
    stopping,  ///< The ranks have been given a signal.
    ending,    ///< The supervisors have been told to kill what is left, and mpirun tidies up.
  };
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  void relay_streams();
  void on_report(const Report& report);
  void on_rank_end(int rank, int status);
  void on_signal(int number);
  void on_deadline();
  void pass_on(int number);
  void stop_for_user(int number);
  void stop_ranks(int number, double seconds);
  void end();
  void end_because(const std::string& reason);
  JobOutcome outcome(int starter_status);

  const LaunchOptions& options_;
  CaughtSignals& signals_;
  Starter starter_;
  Relay input_, output_, errors_;
  ReportFilter filter_;

  Phase phase_ = Phase::starting;
  double deadline_;  ///< For the phase.
  int size_ = 0;
  std::set<int> waiting_, started_, ended_;
  std::vector<int> deferred_;  ///< The signals that came before the ranks could take them.
  std::set<int> passed_on_;
  int first_proxy_ = 0;
  double stopped_at_ = kNever;
  bool has_failed_rank_ = false;
  bool waits_for_reader_ = true;
  JobOutcome outcome_;
};

}  // namespace pullback::comm::job
