#include "pullback/comm/work.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "pullback/base/error.h"
#include "pullback/base/platform/threads.h"

namespace pullback::comm {

using namespace detail;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Work::State {
  Operation operation;
  size_t rounds_started = 0;
  std::vector<Message> messages = {};
  std::exception_ptr error = {};
  int source = kAnyRank;
  bool awaits_exited_rank = false;
  std::atomic<bool> rounds_ended = false;
  std::atomic<bool> has_call_left = false;
  /// Set on failure. The remaining messages may never end, and their memory is kept until they do.
  std::atomic<bool> failed = false;
};

namespace {

using State = Work::State;

constexpr std::chrono::microseconds kShortestPause = 500us, kLongestPause = 4ms;

template <class Start>
void start_in_parts(const Transfer& transfer, std::vector<Message>& messages, const Start& start) {
  size_t done = 0;
  do {
    const size_t bytes = std::min(transfer.bytes - done, kLargestMessage);
    messages.push_back(start(transfer.data + done, bytes));
    done += bytes;
  } while (done < transfer.bytes);
}

void fail_operation(State& state, std::exception_ptr error) {
  if (state.failed) return;
  state.error = std::move(error);
  for (Message& message : state.messages) message.cancel();
  state.failed = true;
}

void test_messages(State& state) {
  std::optional<std::string> mismatch;
  std::erase_if(state.messages, [&](Message& message) {
    const std::optional<Message::Outcome> outcome = message.test();
    if (!outcome) return false;
    if (message.rank() == kAnyRank) state.source = outcome->rank;
    if (outcome->signature != state.operation.signature) {
      mismatch =
          fmt::format("{}: rank {} is in another call than rank {}", state.operation.name, outcome->rank, world_rank());
    } else if (outcome->bytes != message.bytes()) {
      mismatch = fmt::format(
          "{}: rank {} has sent {} bytes where rank {} expects {}. Their shapes, dtypes or order of calls differ",
          state.operation.name, outcome->rank, outcome->bytes, world_rank(), message.bytes());
    }
    return true;
  });
  if (mismatch) throw MismatchError(*mismatch);
}

/// Does all that can be done without waiting.
void advance(State& state) {
  std::vector<Round>& rounds = state.operation.rounds;
  try {
    for (test_messages(state); state.messages.empty() && !state.failed; test_messages(state)) {
      if (state.rounds_started > 0 && rounds[state.rounds_started - 1].then) rounds[state.rounds_started - 1].then();
      if (state.rounds_started == rounds.size()) break;
      Round& round = rounds[state.rounds_started++];
      if (round.late_receives) round.receives = round.late_receives();
      for (const Transfer& each : round.receives) {
        start_in_parts(each, state.messages, [&](std::byte* data, size_t bytes) {
          return Message::receive(each.rank, round.address, data, bytes);
        });
      }
      for (const Transfer& each : round.sends) {
        start_in_parts(each, state.messages, [&](std::byte* data, size_t bytes) {
          return Message::send(each.rank, round.address, state.operation.signature, data, bytes);
        });
      }
    }
  } catch (...) {
    fail_operation(state, std::current_exception());
  }
  state.rounds_ended = state.messages.empty();
}

std::string describe_delay(const State& state) {
  if (state.rounds_ended) return "although every rank has started it. A machine or a link may be down";
  const Round& round = state.operation.rounds[state.rounds_started - 1];
  if (const std::vector<int> suspects = round.suspects ? round.suspects() : std::vector<int>(); !suspects.empty())
    return fmt::format(
        "waiting for {} {}", suspects.size() > 1 ? "one of the ranks" : "rank", fmt::join(suspects, ", "));
  std::set<int> awaited;
  for (const Message& message : state.messages) awaited.insert(message.rank());
  return awaited.contains(kAnyRank)
             ? "waiting for any rank"
             : fmt::format("waiting for rank {}", fmt::join(awaited, ", "));
}

class Progress {
 public:
  /// Never destroyed: its thread runs until the process ends.
  static Progress& instance() {
    static Progress& progress = *new Progress;
    return progress;
  }

  void start(const std::shared_ptr<State>& state) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(has_started_, true) && is_launched()) finish_at_exit(finish);
    advance(*state);
    if (state->operation.communicator) {
      state->has_call_left = true;
      calling_.insert(state.get());
      state->operation.communicator->enqueue([this, state] { make_call(*state); });
    }
    if (state->rounds_ended) return;
    running_.push_back(state);
    if (!std::exchange(has_thread_, true)) start_thread();
    if (std::exchange(thread_sleeps_, false)) has_work_.notify_one();
  }

  /// Returns whether any operation is left that can still succeed.
  bool poll() {
    std::vector<std::shared_ptr<State>> ended;  // Freeing memory can run the host's code, so not under the lock.
    const std::scoped_lock lock(mutex_);
    for (const auto& state : running_) {
      const size_t before = state->rounds_started;
      advance(*state);
      if (state->rounds_started != before && !state->rounds_ended) has_moved_ = true;
      if (state->rounds_ended) ended.push_back(state);
      if (state->rounds_ended && state->has_call_left) changed_.notify_all();
    }
    std::erase_if(running_, [](const auto& state) { return state->rounds_ended.load(); });
    return std::ranges::any_of(running_, [](const auto& state) { return !state->failed; });
  }

  void give_up(State& state) {
    const std::scoped_lock lock(mutex_);
    if (state.rounds_ended && !state.has_call_left) return;
    if (state.operation.communicator) state.operation.communicator->fall_out_of_step();
    fail_operation(state, std::make_exception_ptr(Error(fmt::format(
                              "{} on rank {} has timed out after {:g} s, {}", state.operation.name, world_rank(),
                              state.operation.timeout.count(), describe_delay(state)))));
  }

  /// Sleeps until the operation's call has ended, or for a moment.
  void sleep_during_call(const State& state) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kShortestPause, [&] { return !state.has_call_left; });
  }

  /// Fails an operation that waits for a rank which has exited. It does so only on the second call, so that the rank's
  /// last messages can arrive in between.
  void give_up_on_exited_rank(State& state) {
    const std::scoped_lock lock(mutex_);
    const auto futile = std::ranges::find_if(state.messages, has_exited, &Message::rank);
    const bool is_futile = futile != state.messages.end();
    if (!std::exchange(state.awaits_exited_rank, is_futile) || !is_futile) return;
    const std::string whom = futile->rank() == kAnyRank ? "every other rank" : fmt::format("rank {}", futile->rank());
    fail_operation(
        state, std::make_exception_ptr(Error(fmt::format(
                   "{} on rank {} cannot finish: {} has exited. Did it make fewer calls, as with fewer batches?",
                   state.operation.name, world_rank(), whom))));
  }

  std::atomic<int> waiters = 0;

 private:
  /// Runs on the communicator's thread.
  void make_call(State& state) {
    for (auto pause = 50us; !state.rounds_ended && !state.failed; pause = std::min(pause * 5 / 4, kLongestPause)) {
      if (waiters == 0) poll();
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, pause, [&] { return state.rounds_ended.load(); });
    }
    Communicator& communicator = *state.operation.communicator;
    std::exception_ptr error;
    try {
      if (state.failed) std::rethrow_exception(state.error);
      communicator.check_in_step(state.operation.name);
      state.operation.call(communicator);
    } catch (const MismatchError&) {
      error = std::current_exception();  // All members have found it at the same point.
    } catch (...) {
      error = std::current_exception();
      communicator.fall_out_of_step();
    }
    {
      const std::scoped_lock lock(mutex_);
      if (error) fail_operation(state, error);
      state.has_call_left = false;
      calling_.erase(&state);
    }
    changed_.notify_all();
  }

  bool has_live_call() {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(calling_, [](const State* state) { return !state->failed; });
  }

  /// Runs at exit. It gives operations that nobody waited for some time to complete, and then keeps the lock, so that
  /// the polling thread stays out of MPI.
  static void finish() {
    for (const auto deadline = Clock::now() + 10s;
         (instance().poll() || instance().has_live_call()) && Clock::now() < deadline;)
      std::this_thread::yield();
    instance().mutex_.lock();
    close_mailbox();
  }

  void start_thread() {
    const bool has_started = pullback::detail::start_detached_thread([this] {
      // Each poll interrupts the computation, which is expensive in a virtual machine. So the pause doubles for as long
      // as no round ends.
      for (auto pause = kShortestPause;;
           pause = has_moved_.exchange(false) ? kShortestPause : std::min(2 * pause, kLongestPause)) {
        std::this_thread::sleep_for(pause);
        if (waiters > 0 || poll()) continue;
        std::unique_lock lock(mutex_);
        thread_sleeps_ = std::ranges::all_of(running_, [](const auto& state) { return state->failed.load(); });
        has_work_.wait(lock, [this] { return !thread_sleeps_; });
      }
    });
    check(has_started, "cannot start the thread that polls for messages");
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable changed_;              ///< An operation with a call has ended its rounds, or that call.
  std::vector<std::shared_ptr<State>> running_;  ///< Those that have messages on their way.
  std::set<const State*> calling_;               ///< Those that have a call left.
  std::atomic<bool> has_moved_ = false;
  bool has_started_ = false;
  bool has_thread_ = false;
  bool thread_sleeps_ = false;
};

}  // namespace

Work::Work(Operation operation) : state_(std::make_shared<State>(std::move(operation))) {
  Progress::instance().start(state_);
}

bool Work::is_completed() const {
  const auto has_ended = [this] { return !state_ || (state_->rounds_ended && !state_->has_call_left); };
  if (!has_ended()) Progress::instance().poll();
  return has_ended() || state_->failed;
}

int Work::source() const { return state_ ? state_->source : kAnyRank; }

void Work::wait(void (*now_and_then)()) const {
  if (!state_) return;
  Progress& progress = Progress::instance();
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> waiting(
      &progress.waiters, [](auto* count) { --*count; });
  ++progress.waiters;
  const auto started = Clock::now();
  for (auto checked = started, looked_for_exits = started; !is_completed();) {
    const auto now = Clock::now();
    if (now - started > state_->operation.timeout) progress.give_up(*state_);
    if (now - looked_for_exits > 1s) {
      looked_for_exits = now;
      progress.give_up_on_exited_rank(*state_);
    }
    if (now - checked > 50ms && now_and_then != nullptr) {
      checked = now;
      now_and_then();
    }
    // Spin at first, and then sleep. A long wait means that the other rank is busy, perhaps on this same core.
    if (state_->rounds_ended) {
      progress.sleep_during_call(*state_);
    } else if (now - started < 100ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(20us);
    }
  }
  if (state_->failed) std::rethrow_exception(state_->error);
}

}  // namespace pullback::comm
