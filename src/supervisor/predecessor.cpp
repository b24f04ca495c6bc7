#include "supervisor/predecessor.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <thread>

#include "pullback/comm/job/protocol.h"

namespace pullback::supervisor {
namespace {

using comm::job::seconds_now;

constexpr double kLongestWaitSeconds = 10;

/// The process that listens at the address, or 0 if none does or it is another user's.
pid_t holder_of(const sockaddr* address, socklen_t length) {
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  ucred peer{};
  socklen_t size = sizeof(peer);
  const bool is_known =
      connect(probe, address, length) == 0 && getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  close(probe);
  return is_known && peer.uid == geteuid() ? peer.pid : 0;
}

}  // namespace

bool replace_predecessor(const std::string& name) {
  // The name is that of an abstract socket, which the kernel frees however its holder ends. Nothing is sent over it.
  sockaddr_un own{.sun_family = AF_UNIX};
  const size_t copied = name.copy(own.sun_path + 1, sizeof(own.sun_path) - 1);
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + copied);
  const auto* address = reinterpret_cast<const sockaddr*>(&own);
  const int held = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (held < 0) return false;

  const double deadline = seconds_now() + kLongestWaitSeconds;
  const auto wait_a_moment = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return seconds_now() < deadline;
  };
  while (bind(held, address, length) != 0) {
    if (errno != EADDRINUSE) return false;
    if (const pid_t holder = holder_of(address, length); holder > 1 && seconds_now() < deadline) {
      // The group may never become empty, because nothing need collect its members' statuses.
      while (killpg(holder, SIGKILL) == 0 && wait_a_moment()) {
      }
    } else if (!wait_a_moment()) {
      return false;
    }
  }
  return listen(held, SOMAXCONN) == 0;
}

}  // namespace pullback::supervisor
