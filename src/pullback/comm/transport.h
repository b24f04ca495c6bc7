// Messages between the processes of a job, by Open MPI, which is loaded when a job of several ranks first needs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace pullback::comm {

/// Whether mpirun or srun started this process as one of several.
bool is_launched();

// Each of these starts MPI if it `is_launched`. A process that is not is a world of one.
int world_rank();
int world_size();

namespace detail {

/// Does not start MPI. Throws if it is missing, and says how to install it.
std::string mpi_version();

/// How many bits of a tag are usable.
int tag_bits();

/// The most bytes in one message, which MPI counts with an int.
inline constexpr size_t kLargestMessage = size_t{1} << 30;
inline constexpr int kAnyRank = -1;

/// A send or a receive that has started. Messages between two ranks with one tag arrive in order. One thread at a time
/// may call into this class.
class Message {
 public:
  static Message send(int rank, int tag, const std::byte* data, size_t bytes);
  static Message receive(int rank, int tag, std::byte* data, size_t bytes);

  struct Outcome {
    int rank;
    std::optional<size_t> bytes;  ///< Nothing if more came than there was room for.
  };

  /// Makes progress with all messages, and says how this one ended if it has. Call it no more after that.
  std::optional<Outcome> test();
  /// Withdraws a receive that nothing has matched.
  void cancel();

  int rank() const { return rank_; }
  size_t bytes() const { return bytes_; }

 private:
  Message(int rank, size_t bytes, bool is_receive) : rank_(rank), bytes_(bytes), is_receive_(is_receive) {}

  void* request_ = nullptr;
  int rank_;
  size_t bytes_;
  bool is_receive_;
};

/// Whether that rank has exited with status 0. For `kAnyRank`, whether all others have. Its last messages may still be
/// on their way. The rule for threads is that of `Message`.
bool has_exited(int rank);

/// Runs `before_end` and ends MPI when the process exits with status 0. Any other exit leaves MPI without a word, which
/// makes the launcher end the job.
void finish_at_exit(void (*before_end)());

}  // namespace detail
}  // namespace pullback::comm
