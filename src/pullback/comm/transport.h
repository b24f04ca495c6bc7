// Messages between the processes of a job, by Open MPI, which is loaded when a job of several ranks first needs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pullback::comm {

/// Whether mpirun or srun started this process as one of several, or it has joined such a job.
bool is_launched();

// Each of these starts MPI if the process `is_launched`. Otherwise the process is a world of one rank.
int world_rank();
int world_size();

namespace detail {

/// Does not start MPI. Throws if MPI is missing, and says how to install it.
std::string mpi_version();

/// Starts MPI in a process that has been given a rank's environment variables, which may be unset afterwards. mpirun
/// does not watch such processes, so each looks for the end of the others itself. `processes` has their ids by rank.
void join_job(std::vector<int> processes);

bool has_joined();

/// A number that the ranks of one machine share.
int host_of(int rank);

int largest_tag();

/// The most bytes in one message, which MPI counts with an int.
inline constexpr size_t kLargestMessage = size_t{1} << 30;
inline constexpr int kAnyRank = -1;

/// One of MPI's sends or receives. Those between two ranks with one tag are matched in order. One thread at a time may
/// call into this class.
class Request {
 public:
  static Request send(int rank, int tag, const std::byte* data, size_t bytes);
  static Request receive(int rank, int tag, std::byte* data, size_t bytes);

  /// The source and size of a message that has been received.
  struct Status {
    int rank;
    int bytes;
  };

  /// Whether it has started, and `test` has yet to find it ended.
  bool is_active() const { return request_ != nullptr; }
  /// Makes progress with all requests, and says how this one ended if it has.
  std::optional<Status> test();
  /// Withdraws a receive, if it is active.
  void abandon();

 private:
  void* request_ = nullptr;
};

/// Whether that rank has exited with status 0. For `kAnyRank`, whether all others have. Its last messages may still be
/// on their way. The rule for threads is that of `Request`.
bool has_exited(int rank);

/// Runs `before_end` and finalises MPI when the process exits with status 0. After any other exit MPI is not finalised,
/// which makes the launcher end the job.
void finish_at_exit(void (*before_end)());

}  // namespace detail
}  // namespace pullback::comm
