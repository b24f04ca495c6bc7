#include "pullback/comm/communicator.h"

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <string_view>
#include <utility>

#include "pullback/base/error.h"
#include "pullback/base/platform/threads.h"
#include "pullback/comm/mpi_library.h"

namespace pullback::comm::detail {
namespace {

/// MPI tells a user-defined operation nothing but the datatype, so each custom reduction has a datatype of its own.
struct CustomReductions {
  /// Never destroyed: collectives may run while the process ends.
  static CustomReductions& instance() {
    static CustomReductions& all = *new CustomReductions;
    return all;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
  static void apply(void* term, void* result, int* count, MPI_Datatype* type) {
    std::unique_lock lock(instance().mutex);
    const Reduction::Combine& combine = instance().by_type.at(*type);
    lock.unlock();
    combine(static_cast<std::byte*>(result), static_cast<std::byte*>(term), *count);
  }

  std::mutex mutex;
  std::map<MPI_Datatype, Reduction::Combine> by_type;
};

int length_of(Communicator::Bytes bytes) { return static_cast<int>(bytes.size()); }

std::vector<int> offsets_of(const Pieces& pieces) {
  std::vector<int> offsets(pieces.bytes.size());
  std::exclusive_scan(pieces.bytes.begin(), pieces.bytes.end(), offsets.begin(), 0);
  return offsets;
}

}  // namespace

Reduction::Reduction(int item_size, const char* type_symbol)
    : item_size_(item_size), type_(mpi_symbol(type_symbol)), op_(mpi_symbol("ompi_mpi_op_sum")) {}

Reduction Reduction::sum_of_floats() { return {sizeof(float), "ompi_mpi_float"}; }
Reduction Reduction::sum_of_doubles() { return {sizeof(double), "ompi_mpi_double"}; }

Reduction::Reduction(int item_size, Combine combine) : item_size_(item_size) {
  const std::shared_lock use(mpi().in_use);
  MPI_Datatype type{};
  MPI_Op op{};
  check_mpi(PULLBACK_MPI(Type_contiguous)(item_size, mpi().byte, &type));
  check_mpi(PULLBACK_MPI(Type_commit)(&type));
  check_mpi(PULLBACK_MPI(Op_create)(CustomReductions::apply, 1, &op));
  type_ = type;
  op_ = op;
  const std::scoped_lock lock(CustomReductions::instance().mutex);
  CustomReductions::instance().by_type.emplace(type, std::move(combine));
}

/// What the thread needs. It outlives the communicator, whose last owner may be a job.
struct Communicator::Thread {
  void serve() {
    while (const std::function<void()> job = next_job()) job();
    const std::shared_lock use(mpi().in_use);
    int has_ended = 0;
    PULLBACK_MPI(Finalized)(&has_ended);  // A program that has started MPI itself may have ended it.
    if (handle != nullptr && has_ended == 0) PULLBACK_MPI(Comm_free)(&handle);
  }

  /// Empty once the communicator is gone.
  std::function<void()> next_job() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return !jobs.empty() || is_closed; });
    if (jobs.empty()) return {};
    std::function<void()> job = std::move(jobs.front());
    jobs.pop_front();
    return job;
  }

  // Only the members take part. The tag tells this from other communicators that are being made at the same time.
  void make_handle() {
    const size_t hash = std::hash<std::string_view>()({reinterpret_cast<const char*>(&context), sizeof(context)});
    MPI_Group everyone{}, members{};
    check_mpi(PULLBACK_MPI(Comm_group)(mpi().parent, &everyone));
    check_mpi(PULLBACK_MPI(Group_incl)(everyone, static_cast<int>(ranks.size()), ranks.data(), &members));
    check_mpi(
        PULLBACK_MPI(Comm_create_group)(mpi().parent, members, static_cast<int>(hash % mpi().largest_tag), &handle));
    for (MPI_Group* group : {&members, &everyone}) check_mpi(PULLBACK_MPI(Group_free)(group));
  }

  std::vector<int> ranks;
  uint64_t context;
  MPI_Comm handle = nullptr;
  std::mutex mutex = {};
  std::condition_variable changed = {};
  std::deque<std::function<void()>> jobs = {};
  bool has_started = false;
  bool is_closed = false;
};

/// Lasts for one call into MPI.
class Communicator::Use {
 public:
  explicit Use(Thread& thread) : thread_(thread) {
    if (thread.handle == nullptr) thread.make_handle();
  }
  MPI_Comm handle() const { return thread_.handle; }

 private:
  std::shared_lock<std::shared_timed_mutex> lock_{mpi().in_use};
  Thread& thread_;
};

Communicator::Communicator(std::vector<int> ranks, uint64_t context)
    : thread_(std::make_shared<Thread>(std::move(ranks), context)) {}

Communicator::~Communicator() {
  if (getpid() != mpi().process) return;  // A forked child has no thread to end.
  const std::scoped_lock lock(thread_->mutex);
  thread_->is_closed = true;
  thread_->changed.notify_one();
}

const std::vector<int>& Communicator::ranks() const { return thread_->ranks; }

void Communicator::check_in_step(std::string_view collective) const {
  check(is_in_step_.load(), "{}: an earlier collective of this group has failed", collective);
}

void Communicator::enqueue(std::function<void()> job) {
  {
    const std::scoped_lock lock(thread_->mutex);
    thread_->jobs.push_back(std::move(job));
    if (!std::exchange(thread_->has_started, true))
      check(pullback::detail::start_detached_thread([thread = thread_] { thread->serve(); }),
            "cannot start a group's communication thread");
  }
  thread_->changed.notify_one();
}

void Communicator::all_reduce(Bytes data, const Reduction& reduction) {
  check_mpi(PULLBACK_MPI(Allreduce)(
      MPI_IN_PLACE, data.data(), length_of(data) / reduction.item_size_, static_cast<MPI_Datatype>(reduction.type_),
      static_cast<MPI_Op>(reduction.op_), Use(*thread_).handle()));
}

void Communicator::reduce(Bytes data, const Reduction& reduction, int root) {
  const bool is_root = thread_->ranks[root] == mpi().rank;
  check_mpi(PULLBACK_MPI(Reduce)(
      is_root ? MPI_IN_PLACE : data.data(), is_root ? data.data() : nullptr, length_of(data) / reduction.item_size_,
      static_cast<MPI_Datatype>(reduction.type_), static_cast<MPI_Op>(reduction.op_), root, Use(*thread_).handle()));
}

void Communicator::broadcast(Bytes data, int root) {
  check_mpi(PULLBACK_MPI(Bcast)(data.data(), length_of(data), mpi().byte, root, Use(*thread_).handle()));
}

void Communicator::all_gather(Bytes own, const Pieces& all, bool is_even) {
  const Use use(*thread_);
  const int length = length_of(own);
  MPI_Datatype byte = mpi().byte;
  check_mpi(is_even ? PULLBACK_MPI(Allgather)(own.data(), length, byte, all.data, length, byte, use.handle())
                    : PULLBACK_MPI(Allgatherv)(own.data(), length, byte, all.data, all.bytes.data(),
                                               offsets_of(all).data(), byte, use.handle()));
}

void Communicator::gather(Bytes own, const Pieces& all, int root, bool is_even) {
  const Use use(*thread_);
  const int length = length_of(own);
  MPI_Datatype byte = mpi().byte;
  check_mpi(is_even ? PULLBACK_MPI(Gather)(own.data(), length, byte, all.data, length, byte, root, use.handle())
                    : PULLBACK_MPI(Gatherv)(own.data(), length, byte, all.data, all.bytes.data(),
                                            offsets_of(all).data(), byte, root, use.handle()));
}

void Communicator::scatter(const Pieces& all, Bytes own, int root, bool is_even) {
  const Use use(*thread_);
  const int length = length_of(own);
  MPI_Datatype byte = mpi().byte;
  check_mpi(is_even ? PULLBACK_MPI(Scatter)(all.data, length, byte, own.data(), length, byte, root, use.handle())
                    : PULLBACK_MPI(Scatterv)(all.data, all.bytes.data(), offsets_of(all).data(), byte, own.data(),
                                             length, byte, root, use.handle()));
}

void Communicator::reduce_scatter(const Pieces& all, Bytes own, const Reduction& reduction) {
  std::vector<int> counts = all.bytes;
  for (int& count : counts) count /= reduction.item_size_;
  check_mpi(PULLBACK_MPI(Reduce_scatter)(
      all.data, own.data(), counts.data(), static_cast<MPI_Datatype>(reduction.type_),
      static_cast<MPI_Op>(reduction.op_), Use(*thread_).handle()));
}

void Communicator::all_to_all(const Pieces& sent, const Pieces& received, bool is_even) {
  const Use use(*thread_);
  MPI_Datatype byte = mpi().byte;
  check_mpi(
      is_even ? PULLBACK_MPI(Alltoall)(sent.data, sent.bytes[0], byte, received.data, sent.bytes[0], byte, use.handle())
              : PULLBACK_MPI(Alltoallv)(sent.data, sent.bytes.data(), offsets_of(sent).data(), byte, received.data,
                                        received.bytes.data(), offsets_of(received).data(), byte, use.handle()));
}

}  // namespace pullback::comm::detail
