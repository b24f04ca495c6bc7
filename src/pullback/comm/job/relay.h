// Copying from one descriptor to another within a loop around `poll`.
#pragma once

#include <poll.h>

#include <string>
#include <string_view>

namespace pullback::comm::job {

/// It reads only when it has written all that it holds, so a slow reader slows the writer. It closes nothing.
class Relay {
 public:
  /// A relay from -1 has ended.
  Relay(int from, int to) : from_(from), to_(to) {}

  /// What to wait for before the next `advance`.
  pollfd wanted() const;

  /// Writes a piece, or else reads one and returns it, if that would not block. The caller then `put`s the piece.
  std::string advance();
  void put(std::string_view text);

  bool is_writing() const { return !unwritten_.empty(); }
  /// Whether all that has come so far has been passed on.
  bool is_idle() const;
  bool has_ended() const { return from_ < 0 && !is_writing(); }
  /// What cannot be written is dropped, because ranks must be able to save also when their output is lost.
  bool has_lost_reader() const { return has_lost_reader_; }

 private:
  bool is_ready() const;

  int from_;
  int to_;
  std::string unwritten_;
  bool has_lost_reader_ = false;
};

}  // namespace pullback::comm::job
