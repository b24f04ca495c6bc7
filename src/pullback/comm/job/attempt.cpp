#include "pullback/comm/job/attempt.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>

namespace pullback::comm::job {
namespace {

/// Wrappers such as `timeout` deliver one signal twice, so a repeat within this time is not a second request.
constexpr double kEchoSeconds = 1;
/// What the other ranks have after a failure. They cannot finish a collective, so more would only delay a restart.
constexpr double kAfterFailureSeconds = 1;
/// mpirun is killed after this time, because it would wait for minutes for a host that it cannot reach.
constexpr double kTidyingSeconds = 5;

int shell_status(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

std::string describe_end(std::string_view who, int status) {
  if (WIFEXITED(status)) return fmt::format("{} has failed with status {}", who, WEXITSTATUS(status));
  return fmt::format("{} was ended by signal {} ({})", who, WTERMSIG(status), strsignal(WTERMSIG(status)));
}

/// A read from the terminal would then stop the launcher.
bool is_in_background() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace

Attempt::Attempt(const LaunchOptions& options, Command command, CaughtSignals& signals)
    : options_(options),
      signals_(signals),
      starter_(std::move(command), needs_mpirun(options), signals),
      input_(starter_.input.writer() >= 0 ? STDIN_FILENO : -1, starter_.input.writer()),
      output_(starter_.output.reader(), STDOUT_FILENO),
      errors_(starter_.errors.reader(), STDERR_FILENO),
      deadline_(spans_hosts(options) ? seconds_now() + options.start_timeout : kNever) {}

JobOutcome Attempt::wait() {
  while (true) {
    const std::optional<int> status = starter_.status();
    // The pipes may stay open for longer, because mpirun's ssh inherits them.
    const bool is_drained = output_.is_idle() && errors_.is_idle();
    if (status && (is_drained || !waits_for_reader_)) return outcome(*status);
    relay_streams();
    while (const int number = signals_.next()) on_signal(number);
    if (!status && seconds_now() > deadline_) on_deadline();
  }
}

void Attempt::relay_streams() {
  const auto can_read = [&] { return !input_.has_ended() && !is_in_background(); };
  // Open MPI writes some of its own errors to standard output. So that waits until a rank has started, or none will.
  const bool holds_output = started_.empty() && !(starter_.status() && errors_.is_idle());
  std::array events{
      signals_.wanted(), holds_output ? pollfd{-1, 0, 0} : output_.wanted(), errors_.wanted(), input_.wanted()};
  poll(events.data(), events.size() - (can_read() ? 0 : 1), kTickMilliseconds);

  if (can_read()) input_.put(input_.advance());
  if (input_.has_ended()) starter_.input.close_writer();

  if (const std::string text = errors_.advance(); !text.empty()) {
    const ReportFilter::Piece piece = filter_.split(text);
    // What follows the end are mpirun's complaints about it.
    if (phase_ != Phase::ending) errors_.put(piece.text);
    for (const Report& report : piece.reports) on_report(report);
  }

  if (holds_output) return;
  (started_.empty() ? errors_ : output_).put(output_.advance());
  if (phase_ == Phase::ending && output_.is_writing() && waits_for_reader_) deadline_ = seconds_now() + kTidyingSeconds;
  if (output_.has_lost_reader() && outcome_.stopped_by == 0 && !signals_.was_ignored(SIGPIPE)) stop_for_user(SIGHUP);
}

void Attempt::on_report(const Report& report) {
  if (report.event == Event::started) {
    size_ = report.number;
    started_.insert(report.rank);
  }
  if (phase_ == Phase::ending) return;
  if (report.event == Event::ended) {
    if (ended_.insert(report.rank).second) on_rank_end(report.rank, report.number);
  } else if (report.event == Event::waiting) {
    waiting_.insert(report.rank);
    if (std::ssize(waiting_) == report.number) starter_.forward(kGo);
  }
  if (phase_ == Phase::starting && has_started()) {
    phase_ = Phase::running;
    deadline_ = kNever;
    for (const int number : std::exchange(deferred_, {})) pass_on(number);
  }
  if (phase_ == Phase::running && has_failed_rank_) stop_ranks(SIGTERM, kAfterFailureSeconds);
  if (phase_ == Phase::stopping && std::ssize(ended_) == size_) end();
}

void Attempt::on_rank_end(int rank, int status) {
  if (status == 0 || std::exchange(has_failed_rank_, true)) return;
  outcome_.status = shell_status(status);
  outcome_.is_exit_of_rank = WIFEXITED(status);
  if (outcome_.stopped_by != 0) {
    if (!options_.shutdown_timeout) deadline_ = seconds_now() + kAfterFailureSeconds;
  } else if (passed_on_.contains(outcome_.status - 128)) {
    // The rank has taken a signal such as SIGUSR1 as a request to stop, so the others may still be saving.
    outcome_.stopped_by = outcome_.status - 128;
    stopped_at_ = seconds_now();
    stop_ranks(0, options_.shutdown_timeout.value_or(kAfterFailureSeconds));
  } else {
    outcome_.failure = describe_end(fmt::format("rank {}", rank), status);
  }
}

void Attempt::on_signal(int number) {
  if (std::ranges::count(kProxies, number, &Proxy::meant) == 0) {
    pass_on(number);
  } else if (outcome_.stopped_by == 0) {
    stop_for_user(number);
  } else if (seconds_now() >= stopped_at_ + kEchoSeconds) {
    waits_for_reader_ = false;
    end_because("interrupted again");
  }
}

void Attempt::pass_on(int number) {
  if (phase_ == Phase::starting) {
    deferred_.push_back(number);
    return;
  }
  const bool has_ranks = phase_ != Phase::ending;
  if (has_ranks) starter_.forward(number);
  if (number != SIGTSTP) {
    passed_on_.insert(number);
    // No rank will act on it, and a restart would go on as if it had never been sent.
    if (has_failed_rank_ && outcome_.stopped_by == 0) stop_for_user(number);
    return;
  }
  const double began = seconds_now();
  std::raise(SIGSTOP);
  if (has_ranks) starter_.forward(SIGCONT);
  deadline_ += seconds_now() - began;
}

void Attempt::stop_for_user(int number) {
  outcome_.stopped_by = number;
  outcome_.failure.clear();
  stopped_at_ = seconds_now();
  if (phase_ == Phase::starting) end();
  if (phase_ == Phase::running) stop_ranks(number, options_.shutdown_timeout.value_or(kNever));
}

/// With a `number` of 0, the ranks get no signal.
void Attempt::stop_ranks(int number, double seconds) {
  phase_ = Phase::stopping;
  deadline_ = seconds_now() + seconds;
  if (number != 0) starter_.forward(first_proxy_ = std::ranges::find(kProxies, number, &Proxy::meant)->proxy);
}

void Attempt::on_deadline() {
  if (phase_ == Phase::ending) {
    starter_.kill();
  } else if (phase_ == Phase::starting) {
    if (!has_failed_rank_) {
      outcome_.status = 1;
      outcome_.failure = fmt::format("only {} ranks have started within {:g} s; can mpirun reach every host?",
                                     std::max(started_.size(), waiting_.size()), options_.start_timeout);
    }
    end();
  } else if (outcome_.stopped_by != 0 && options_.shutdown_timeout) {
    end_because(
        fmt::format("they have not ended within {:g} s; --shutdown-timeout allows more", *options_.shutdown_timeout));
  } else {
    end();
  }
}

void Attempt::end_because(const std::string& reason) {
  if (phase_ == Phase::ending) return;
  errors_.put(fmt::format("pullback: killing the ranks: {}\n", reason));
  end();
}

void Attempt::end() {
  if (phase_ == Phase::starting) {
    starter_.abort();
  } else {
    if (first_proxy_ == 0) stop_ranks(SIGTERM, 0);
    // If the first proxy is still pending, a second of the same kind would merge with it.
    starter_.forward(kProxies[kProxies[0].proxy == first_proxy_ ? 1 : 0].proxy);
  }
  phase_ = Phase::ending;
  deadline_ = seconds_now() + kTidyingSeconds;
}

JobOutcome Attempt::outcome(int starter_status) {
  errors_.advance();
  if (outcome_.status != 0) return outcome_;
  if (outcome_.stopped_by != 0) {
    if (!has_started() || std::ssize(ended_) < size_) outcome_.status = 128 + outcome_.stopped_by;
  } else if (starter_status != 0) {
    outcome_.status = shell_status(starter_status);
    outcome_.failure = describe_end(needs_mpirun(options_) ? "mpirun" : "the rank's supervisor", starter_status);
  }
  return outcome_;
}

}  // namespace pullback::comm::job
