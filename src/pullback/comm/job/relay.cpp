#include "pullback/comm/job/relay.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace pullback::comm::job {

pollfd Relay::wanted() const { return is_writing() ? pollfd{to_, POLLOUT, 0} : pollfd{from_, POLLIN, 0}; }

bool Relay::is_ready() const {
  pollfd event = wanted();
  int count = 0;
  while ((count = poll(&event, 1, 0)) < 0 && errno == EINTR) {
  }
  return count > 0;
}

bool Relay::is_idle() const { return !is_writing() && !is_ready(); }

void Relay::put(std::string_view text) { unwritten_ += text; }

std::string Relay::advance() {
  if (!is_ready()) return {};
  if (is_writing()) {
    // A pipe that is ready takes this much without blocking.
    const ssize_t written = write(to_, unwritten_.data(), std::min<size_t>(unwritten_.size(), PIPE_BUF));
    if (written >= 0) {
      unwritten_.erase(0, written);
    } else if (errno != EINTR && errno != EAGAIN) {
      has_lost_reader_ = has_lost_reader_ || errno == EPIPE;
      unwritten_.clear();
    }
    return {};
  }
  std::string piece(size_t{1} << 16, '\0');
  const ssize_t count = read(from_, piece.data(), piece.size());
  if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN)) from_ = -1;
  piece.resize(std::max<ssize_t>(count, 0));
  return piece;
}

}  // namespace pullback::comm::job
