// A pipe that closes itself.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "pullback/base/error.h"

namespace pullback::comm::job {

/// No program that this process starts inherits its ends, and neither has the number of a standard stream.
class Pipe {
 public:
  explicit Pipe(int flags = 0) {
    if (pipe2(ends_.data(), O_CLOEXEC | flags) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
    for (int& end : ends_) {
      if (end <= STDERR_FILENO) close(std::exchange(end, fcntl(end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)));
    }
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close_reader();
    close_writer();
  }

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void close_reader() { close_end(ends_[0]); }
  void close_writer() { close_end(ends_[1]); }

 private:
  static void close_end(int& end) {
    if (end >= 0) close(std::exchange(end, -1));
  }

  std::array<int, 2> ends_{-1, -1};
};

}  // namespace pullback::comm::job
